x-quiet: &quiet {mode: shadow, tolerance: 2}
x-strict: &strict {tolerance: 0.5}
detectors:
  flood: *quiet
  scan:
    mode: off
    <<: *quiet
  guess:
    <<: [*strict, *quiet]
ladder:
allow:
