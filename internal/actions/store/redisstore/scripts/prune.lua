-- Erases one page's entries that have ended. ARGV: the cursor, the page's size and the present stamp. Gives the next cursor.
local page = redis.call('HSCAN', entries, ARGV[1], 'MATCH', '[^#]*', 'COUNT', ARGV[2])
for i = 1, #page[2], 2 do
  local key, value = page[2][i], page[2][i + 1]
  if string.sub(value, 1, 1) == FORMAT and lasts(value) <= ARGV[3] then
    redis.call('HDEL', entries, key)
    index(key, value, false)
  end
end

-- The stream names subjects too, so it keeps only what came after the previous prune.
local head = redis.call('HMGET', entries, '#offset', '#pruned')
if page[1] == '0' and head[1] then
  redis.call('XTRIM', changes, 'MINID', (head[2] or '0') .. '-1')
  redis.call('HSET', entries, '#pruned', head[1])
end
return page[1]
