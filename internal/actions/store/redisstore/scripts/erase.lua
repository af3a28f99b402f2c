-- Erases standings that have ended. ARGV: the stamp by which they have, and then their keys.
for i = 2, #ARGV do
  local value = redis.call('HGET', entries, ARGV[i])
  if value and kind(value) == 's' and lasts(value) <= ARGV[1] then redis.call('HDEL', entries, ARGV[i]) end
end
return 0
