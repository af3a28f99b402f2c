-- Tells followers that a writer has nothing left to restore. ARGV: a nonce.
begin()
return redis.call('HSET', entries, '#beat', ARGV[1])
