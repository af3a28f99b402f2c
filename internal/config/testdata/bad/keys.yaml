enforse: ban
ban_for: 1h
ladder.max_for: 1w
ladder:
  ban_fr: 1h
crawlers:
  colour: red
sites:
  - hosts: [a.example]
