enforce: true
data_dir: [a, b]
detectors: off
ladder:
  ban_for: 3600
  ban_budget: many
  repeat_factor:
input:
  json_fields: [a]
  trust_identity: perhaps
