admin:
  token: hunter2
