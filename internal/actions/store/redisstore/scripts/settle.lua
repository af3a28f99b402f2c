-- Notes that suspect keys are up to date. ARGV has the order to pause that was read from KEYS[5], and then five values
-- for each address: the address, the claims that were read, the key's value and expiry, and when it is next due.
-- Keys that follow in KEYS are written here.
local outdated = (redis.call('GET', KEYS[5]) or '') ~= ARGV[1]
for i = 1, (#ARGV - 1) / 5 do
  local address, claims, action, expires, again = unpack(ARGV, 5 * i - 3, 5 * i + 1)
  local key = KEYS[5 + i]
  if outdated or (redis.call('HGET', addresses, address) or '') ~= claims then
    redis.call('ZADD', due, 0, address)
  else
    if key and action == '' then
      redis.call('DEL', key)
    elseif key then
      redis.call('SET', key, action, 'PXAT', expires)
    end
    if again == '0' then redis.call('ZREM', due, address) else redis.call('ZADD', due, again, address) end
  end
end
return 0
