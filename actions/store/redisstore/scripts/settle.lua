-- Notes that suspect keys are up to date. ARGV has five values for each address: the address, the claims that were
-- read, the key's value and expiry, and when it is next due. Keys that follow in KEYS are written here.
for i = 1, #ARGV / 5 do
  local address, claims, action, expires, again = unpack(ARGV, 5 * i - 4, 5 * i)
  local key = KEYS[4 + i]
  if (redis.call('HGET', addresses, address) or '') ~= claims then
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
