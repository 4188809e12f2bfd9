-- The atomic steps of RedisQueue. ARGV is a key prefix, the name of a step, and its arguments.
local prefix = ARGV[1]
local ready = prefix .. 'ready'      -- task -> rank
local leases = prefix .. 'leases'    -- task -> when its lease lapses
local holders = prefix .. 'holders'  -- task -> slot
local ranks = prefix .. 'ranks'      -- owner -> rank of its last run; '' -> rank last taken
local slots = prefix .. 'slots'      -- slot -> until when it counts as present
local events = prefix .. 'events'
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local act = {}

-- step -> progress
local function steps_of(run) return prefix .. 'run:' .. run end

local function rank_of(name) return tonumber(redis.call('HGET', ranks, name) or 0) end

local function held_by_another(task, holder)
  local current = redis.call('HGET', holders, task)
  return current and current ~= holder
end

local function lease(task, holder, seconds, share)
  local run, step = string.match(task, '(.*)#(.*)')
  redis.call('ZREM', ready, task)
  redis.call('ZADD', leases, now + seconds, task)
  redis.call('HSET', holders, task, holder)
  if redis.call('HEXISTS', steps_of(run), step) == 1 then
    redis.call('HSET', steps_of(run), step, share)
  end
end

function act.push(run, owner, first, gap, steps)
  local rank = 0
  if first == '0' then
    rank = math.max(rank_of(''), rank_of(owner)) + gap
    redis.call('HSET', ranks, owner, rank)
  end
  for _, step in ipairs(cjson.decode(steps)) do
    local task = run .. '#' .. step
    local new = redis.call('HSETNX', steps_of(run), step, -1) == 1
    if new and not redis.call('ZSCORE', leases, task) then
      redis.call('ZADD', ready, rank, task)
      rank = rank + 1
    end
  end
  redis.call('PUBLISH', events, '')
end

function act.take(holder, seconds, may_take_over)
  local task = may_take_over == '1'
    and redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1)[1]
  if not task then
    local next = redis.call('ZPOPMIN', ready)
    if not next[1] then return false end
    task = next[1]
    redis.call('HSET', ranks, '', math.max(rank_of(''), tonumber(next[2])))
  end
  lease(task, holder, seconds, 0)
  return task
end

function act.renew(task, holder, seconds, share)
  if held_by_another(task, holder) then return 0 end
  lease(task, holder, seconds, share)
  return 1
end

function act.finish(task, holder)
  if held_by_another(task, holder) then return 0 end
  local run, step = string.match(task, '(.*)#(.*)')
  redis.call('ZREM', ready, task)
  redis.call('ZREM', leases, task)
  redis.call('HDEL', holders, task)
  redis.call('HDEL', steps_of(run), step)
  return 1 - redis.call('EXISTS', steps_of(run))
end

function act.drop(run, event)
  for _, step in ipairs(redis.call('HKEYS', steps_of(run))) do
    redis.call('ZREM', ready, run .. '#' .. step)
  end
  redis.call('DEL', steps_of(run))
  redis.call('PUBLISH', events, event)
end

function act.shares(run) return redis.call('HGETALL', steps_of(run)) end

function act.unknown(runs)
  local found = {}
  for _, run in ipairs(cjson.decode(runs)) do
    if redis.call('EXISTS', steps_of(run)) == 0 then found[#found + 1] = run end
  end
  return found
end

function act.attend(seconds, ...)
  for _, holder in ipairs({...}) do redis.call('ZADD', slots, now + seconds, holder) end
  redis.call('ZREMRANGEBYSCORE', slots, '-inf', now)
end

function act.census()
  local present = redis.call('ZCOUNT', slots, now, '+inf')
  return {redis.call('ZCARD', ready), redis.call('ZCARD', leases), present}
end

return act[ARGV[2]](unpack(ARGV, 3))
