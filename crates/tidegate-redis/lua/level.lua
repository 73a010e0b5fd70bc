-- Loads a limit's key by its algorithm, and moves it to the limit's quota.

-- Each algorithm that is in use, by its kind.
local algorithms, bans = {}, nil

local function load(key, limit)
  local kind = limit.kind
  local algorithm = algorithms[kind]
  if not algorithm then
    local part = kind >= TOKEN and kind <= FIXED and 'bucket'
      or kind == COUNTER and 'counter'
      or (kind == LOG or kind == LOG_REFUSED) and 'log'
      or kind == CALENDAR and 'calendar'
      or kind == FLIGHT and 'flight'
      or error('no algorithm has the number ' .. kind)
    algorithm = define(part)
    algorithms[kind] = algorithm
  end
  local level = algorithm.load(key, limit)
  if level.stored_formers or level.period ~= limit.period and kind >= INTERVAL
    or algorithm.is_log and limit.count < level.count then
    algorithm = define('formers', in_full(algorithm))
    algorithm.read(level)
  end
  limit.algorithm, limit.level = algorithm, level
end

-- The largest cost that fits, which is below zero after an overdraft.
local function room_in(limit)
  local algorithm, level = limit.algorithm, limit.level
  local room = limit.burst - algorithm.used(level)
  return level.formers and min(room, (algorithm.bound(level, 0))) or room
end

local function has_quota(level, limit)
  return level.count == limit.count and level.period == limit.period and level.burst == limit.burst
end

local function adopt_quota(level, limit)
  in_full(limit.algorithm).adopt(level, limit)
  level.count, level.period, level.burst = limit.count, limit.period, limit.burst
  level.adopted = true
end

-- The reply for one limit, which its ban follows if it has bans. `Level` in src/wire.rs has the fields. The first
-- byte tells whether it has the last three, which are about formers.
local LEVEL, LEVEL_WITH_FORMERS = '<Bddddd', '<Bdddddddd'

