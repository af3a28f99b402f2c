-- Merges one batch into the entries, and adds what that changed to the stream.
-- ARGV: a nonce, the stream's size in bytes, and the batch. With a draft as KEYS[5], its name takes the batch's place.
-- Gives the mark before, the offset and mark after, and the number of the draft's part that was applied.
local function rank(value) return string.sub(value, 24, 65) .. lasts(value) end

local function merge(old, new)
  if not old then return new end
  if kind(old) == 'l' or kind(new) == 'l' then
    return FORMAT .. 'l' .. (lasts(old) > lasts(new) and lasts(old) or lasts(new))
  end
  if (kind(old) == 's' or kind(old) == 'v') and rank(new) < rank(old) or kind(old) == 'd' and lasts(new) < lasts(old) then return old end
  return new
end

local draft, batch, part = KEYS[5], ARGV[3], 0
local open = draft and redis.call('HGET', entries, '#open') == ARGV[3]
if draft then
  part = open and redis.call('HLEN', draft) or 0
  batch = part > 0 and redis.call('HGET', draft, part) or ''
end

local changed, at = {}, 1
while at <= #batch do
  local key, new
  key, new, at = unpair(batch, at)
  local old = redis.call('HGET', entries, key)
  if old and string.sub(old, 1, 1) ~= FORMAT then return redis.error_reply('LEVEEFORMAT ' .. string.sub(old, 1, 1)) end
  new = merge(old, new)
  if new ~= old then changed[#changed + 1] = { key, old, new } end
end

local head = redis.call('HMGET', entries, '#offset', '#mark')
local offset, before = head[1] or '0', head[2] or ''
local mark = before
if #changed > 0 then
  begin()
  local packed = {}
  for i, change in ipairs(changed) do packed[i] = pair(change[1], change[3]) end
  packed = table.concat(packed)
  offset, mark = string.format('%.0f', offset + #packed), string.sub(redis.sha1hex(before .. ARGV[1]), 1, 16)
  local oldest = string.format('%.0f', math.max(offset - ARGV[2], 0))
  redis.call('XADD', changes, 'MINID', oldest, offset .. '-0', 'after', before, 'mark', mark, 'entries', packed)
  redis.call('HSET', entries, '#offset', offset, '#mark', mark)
  for _, change in ipairs(changed) do
    redis.call('HSET', entries, change[1], change[3])
    index(change[1], change[2], false)
    index(change[1], change[3], true)
  end
end

if open then
  redis.call('HDEL', draft, part)
  if part <= 1 then redis.call('HDEL', entries, '#open') end
end
return { before, offset, mark, tostring(part) }
