-- ARGV[1] is empty, or a test's time. Each later argument is a step: a header, then one limit for
-- each of the step's keys, which come in the same order in KEYS. The reply is the time, then for
-- each step its figures, or a list that holds an error message. src/wire.rs is the other side.
local HEADER, HEADER_BYTES = '>Bd', 9
local LIMIT, LIMIT_BYTES = '>Bddddd', 41
local CHECK, PEEK, SETTLE = 1, 2, 3
local ALGORITHMS = { bucket, bucket, bucket, bucket, counter, log, log }

local function read_limits(step, keys_before, size)
  local limits = {}
  for index = 1, size do
    local kind, count, period, burst, amount, charged_at =
      unpack_from(LIMIT, step, HEADER_BYTES + (index - 1) * LIMIT_BYTES + 1)
    local limit = {
      kind = kind, count = count, period = period, burst = burst, amount = amount,
      charged_at = charged_at, level = false, adopted = false,
    }
    limit.level = ALGORITHMS[kind].load(KEYS[keys_before + index], limit)
    limits[index] = limit
  end
  return limits
end

local function has_quota(level, limit)
  return level.count == limit.count and level.period == limit.period and level.burst == limit.burst
end

-- Judges `times` equal requests, each of which must fit every limit. The reply has how many
-- passed, and each level as it was before them.
local function decide(limits, times, writes)
  local admitted = times
  for index = 1, #limits do
    local limit = limits[index]
    local algorithm, level = ALGORITHMS[limit.kind], limit.level
    if not has_quota(level, limit) then
      algorithm.adopt(level, limit)
      level.count, level.period, level.burst = limit.count, limit.period, limit.burst
      limit.adopted = true
    end
    if limit.amount > 0 then
      admitted = min(admitted, floor(max(limit.burst - algorithm.used(level), 0) / limit.amount))
    end
  end

  local reply = pack('>d', admitted)
  for index = 1, #limits do
    local limit = limits[index]
    local algorithm, level, cost = ALGORITHMS[limit.kind], limit.level, limit.amount
    local first, second = algorithm.figures(level)
    local fits_at = 0
    if cost > 0 and cost <= limit.burst then
      local changed = limit.adopted or admitted > 0
      if admitted > 0 then
        algorithm.charge(level, admitted * cost)
      end
      if algorithm == log and admitted < times and log.used(level) + cost > limit.count then
        if limit.kind == LOG_REFUSED then
          log.charge_refusals(level, (times - admitted) * cost)
          changed = true
        end
        fits_at = log.fits_at(level, cost)
      end
      if changed and writes then
        algorithm.save(level)
      end
    end
    reply = reply .. pack('>dddd', level.time, first, second, fits_at)
  end
  return reply
end

-- A key is settled under the quota that it has now, which may be newer than the receipt's.
local function amend(limits, action)
  for _, limit in ipairs(limits) do
    local algorithm, level = ALGORITHMS[limit.kind], limit.level
    if limit.amount > 0 then
      algorithm.charge(level, limit.amount)
      algorithm.save(level)
    elseif call('EXISTS', level.key) == 1 then
      if action == SETTLE then
        algorithm.credit(level, -limit.amount, limit.charged_at, limit.period)
      elseif has_quota(level, limit) then
        algorithm.undo(level, -limit.amount, limit.charged_at, limit.period)
      end
      algorithm.save(level)
    end
  end
  return pack('>d', 0)
end

-- Whatever can fail does so in reading, before anything is written.
local function run(step, keys_before, size)
  local action, times = unpack_from(HEADER, step)
  local limits = read_limits(step, keys_before, size)
  if action == CHECK or action == PEEK then
    return decide(limits, times, action == CHECK)
  end
  return amend(limits, action)
end

local replies, keys_before = { now }, 0
for index = 2, #ARGV do
  local size = (#ARGV[index] - HEADER_BYTES) / LIMIT_BYTES
  -- A key that holds something foreign fails its own step only.
  local ok, reply = pcall(run, ARGV[index], keys_before, size)
  replies[index] = ok and reply or { type(reply) == 'table' and reply.err or reply }
  keys_before = keys_before + size
end
return replies
