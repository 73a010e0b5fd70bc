-- Requests in flight: a sorted set of places. A place is its ticket and cost, and is scored by when it
-- expires. One more member, scored -1, has the sum of the costs.
if part == 'flight' then
  local function load(key, limit)
    -- The sum, and then the places that have expired.
    local stale, held = call('ZRANGE', key, '-1', digits(now), 'BYSCORE'), 0
    for index, member in ipairs(stale) do
      held = index == 1 and unpack_from('<d', member) or held - unpack_from('<d', member, 9)
    end
    -- `period` is how long a place lasts.
    return {
      key = key, count = limit.count, period = limit.period, burst = limit.burst,
      time = now, held = held, stale = #stale, ticket = limit.charged_at, change = 0,
    }
  end

  local function used(level)
    return level.held + level.change
  end

  -- A cost below zero frees the place. To take or free one twice does no more than once.
  local function charge(level, cost)
    level.change = cost
  end

  local function numbers(level)
    return level.held, 0
  end

  local function save(level)
    local key, held, cost = level.key, level.held, math.abs(level.change)
    if level.stale > 0 then
      call('ZREMRANGEBYRANK', key, '0', digits(level.stale - 1))
    end
    local place = pack('<dd', level.ticket, cost)
    if level.change > 0 then
      held = held + cost * call('ZADD', key, digits(now + level.period), place)
    else
      held = held - cost * call('ZREM', key, place)
    end
    if held > 0 then
      call('ZADD', key, '-1', pack('<d', held))
      call('PEXPIRE', key, millis_until(tonumber(call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2])))
    end
  end

  return { load = load, used = used, charge = charge, numbers = numbers, save = save }
end

