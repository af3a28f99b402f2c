-- Every script begins with FORMAT, and then this. The layout of a value is described in entry.go.
local entries, changes, addresses, due = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local function kind(value) return string.sub(value, 2, 2) end
local function lasts(value) return string.sub(value, 3, 23) end
local function pair(first, second) return struct.pack('>I4c0I4c0', #first, first, #second, second) end
local function unpair(text, at) return struct.unpack('>I4c0I4c0', text, at) end

-- An error undoes no write, so a key of the wrong type must fail here.
local stored = redis.call('HGET', entries, '#format')
if stored and stored ~= FORMAT then return redis.error_reply('LEVEEFORMAT ' .. stored) end
redis.call('XLEN', changes)
redis.call('HLEN', addresses)
redis.call('ZCARD', due)

-- begin comes before the first write. What is left of an earlier history has no meaning without its entries.
local function begin()
  if not stored then
    redis.call('HSET', entries, '#format', FORMAT)
    redis.call('UNLINK', changes, addresses, due)
  end
end

-- index adds a decision's claim to those on its address, or takes it away, and marks the suspect key as due.
local function index(key, value, add)
  if not value or kind(value) ~= 'd' then return end
  local address, claim = unpair(value, 24)
  if address == '' then return end
  local held, kept, at = redis.call('HGET', addresses, address) or '', {}, 1
  while at <= #held do
    local other, its
    other, its, at = unpair(held, at)
    if other ~= key then kept[#kept + 1] = pair(other, its) end
  end
  if add then kept[#kept + 1] = pair(key, claim) end
  if #kept > 0 then
    redis.call('HSET', addresses, address, table.concat(kept))
  else
    redis.call('HDEL', addresses, address)
  end
  redis.call('ZADD', due, 0, address)
end
