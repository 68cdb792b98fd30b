-- This goes before common.lua and append.lua, for the commonest append: one
-- record with Data, which erases nothing and drops one record at most.
-- ARGV: the channel, the ID and the Seq that the head must have; the Seq to
-- prune before, and the one below it; the record's ID, Seq, m: and d: values.
local channel, prev, prevSeq, before, oldest, id, seq, record, data = unpack(ARGV)
local head, first, last = unpack(redis.call('HMGET', KEYS[1], 'head', 'first', 'last'))
if head == prev and last == prevSeq and first and #first == 19 and first >= oldest
	and redis.acl_check_cmd and redis.acl_check_cmd('HDEL', KEYS[1], '') then
	local drop = first < before
	redis.call('HSET', KEYS[1], 'head', id, 'first', drop and before or first, 'last', seq, 'm:' .. seq, record, 'd:' .. seq, data)
	if drop then
		redis.call('HDEL', KEYS[1], 'm:' .. first, 'd:' .. first)
	end
	redis.pcall('PUBLISH', channel, '')
	return 'ok'
end

-- Nothing has changed, and append.lua takes over.
local ARGV = {'', channel, prev, prevSeq, before, id, seq, 0, 'm:' .. seq, record, 'd:' .. seq, data}

