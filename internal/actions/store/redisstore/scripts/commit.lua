-- Commits the draft KEYS[5], which any writer may then finish. ARGV: its name and its number of parts.
-- Gives the name of the draft that is open, which is another if that must be finished first.
local open = redis.call('HGET', entries, '#open')
if open then return open end
if redis.call('HLEN', KEYS[5]) ~= tonumber(ARGV[2]) then return redis.error_reply('ERR parts of a large change are missing') end
begin()
redis.call('HSET', entries, '#open', ARGV[1])
redis.call('PERSIST', KEYS[5])
return ARGV[1]
