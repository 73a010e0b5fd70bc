-- The sliding window counter: this window's count, and a share of the one before.
if part == 'counter' then
  local COUNTS, COUNTS_BYTES = '<ddddd', 40
  local counter

  -- A former has no key of its own, and gives its `bytes`.
  local function load(key, limit, bytes)
    local stored = bytes or call('GET', key)
    local count, period, since, current, previous = limit.count, limit.period, now, 0, 0
    if stored then
      count, period, since, current, previous = unpack_from(COUNTS, stored)
    end
    local time = now > since and now or since
    local windows = ((time - time % period) - (since - since % period)) / period
    if windows > 0 then
      current, previous = 0, windows == 1 and current or 0
    end
    return {
      key = key, count = count, period = period, burst = count,
      time = time, current = current, previous = previous,
      stored_formers = stored and #stored > COUNTS_BYTES and formers_from(stored, COUNTS_BYTES + 1),
    }
  end

  local function used(level)
    local period, previous = level.period, level.previous
    return level.current + (previous > 0 and scale(previous, period - level.time % period, period) or 0)
  end

  local function charge(level, cost)
    local room = 2 * level.count - used(level)
    level.current = level.current + (cost < room and cost or max(room, 0))
  end

  local function numbers(level)
    return level.current, level.previous
  end

  local function encode(level)
    return pack(COUNTS, level.count, level.period, level.time, level.current, level.previous)
  end

  local function save(level)
    local time, period = level.time, level.period
    set(level, encode(level), time - time % period + (level.current > 0 and 2 or 1) * period)
  end

  local function rest()
    function counter.adopt(level, limit)
      if limit.period ~= level.period then
        level.current, level.previous = used(level), 0
      end
    end

    function counter.credit(level, amount, charged_at, period)
      local windows = floor(level.time / period) - floor(charged_at / period)
      if period == level.period and windows == 0 then
        level.current = max(level.current - amount, 0)
      elseif period == level.period and windows == 1 then
        level.previous = max(level.previous - amount, 0)
      end
    end

    function counter.decode(bytes, level)
      return load(level.key, level, bytes)
    end

    function counter.time_using(level, most)
      local period = level.period
      local ends, count, room = (floor(level.time / period) + 1) * period, level.previous, most - level.current
      if room < 0 then
        ends, count, room = ends + period, level.current, most
      end
      local overlap, rest = scale(room + 1, period, count)
      return ends - (rest > 0 and overlap or overlap - 1)
    end

    counter.undo, counter.encode = counter.credit, encode
  end

  counter = { load = load, used = used, charge = charge, numbers = numbers, save = save, rest = rest }
  return counter
end

