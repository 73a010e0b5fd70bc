-- The calendar window: a count that starts again at `ends`. Lua knows no time zones, so each request
-- brings the `bounds` of the three windows around its own time, and the server's time picks one.
-- A former's calendar is another, so the date tells whether its window has ended.
if part == 'calendar' then
  local DAY = 86400e6
  local COUNT = '<dddddd'
  -- The date of the last write follows, in a former and in a key that has formers.
  local DATED_COUNT, DATED_COUNT_BYTES = '<ddddddd', 56

  -- The year, month and day of a date, which is given in days since 1970.
  local function civil(date)
    local year = 1970 + floor(date / 366)
    local function days_before(it)
      it = it - 1
      return 365 * it + floor(it / 4) - floor(it / 100) + floor(it / 400) - 719162
    end
    while days_before(year + 1) <= date do
      year = year + 1
    end
    local day, february = date - days_before(year) + 1, days_before(year + 1) - days_before(year) - 337
    for month, length in ipairs({ 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
      if day <= length then
        return year, month, day, length
      end
      day = day - length
    end
  end

  -- The same for two dates in one window.
  local function window_number(date, period)
    if period <= 7 * DAY then
      -- 1970 began on a Thursday.
      return period == DAY and date or floor((date + 3) / 7)
    end
    local year, month, day, length = civil(date)
    return period == 366 * DAY and year or 12 * year + month - (day < min(period % DAY, length) and 1 or 0)
  end

  local function window_at(time, limit)
    local bounds = limit.bounds
    for index = 1, #bounds - 1 do
      if bounds[index] <= time and time < bounds[index + 1] then
        return bounds[index], bounds[index + 1]
      end
    end
    error({ err = 'CLOCKS the server and this process disagree on the date' })
  end

  local function today(limit)
    local date, starts, ends = limit.bounds.date, limit.bounds.midnight, limit.bounds.next_midnight
    local days = now < starts and floor((now - starts) / DAY) or now >= ends and 1 + floor((now - ends) / DAY) or 0
    return date + days, ends + days * DAY
  end

  -- For a level that may outlive its window. `ends` then stays in the past, and `starts` is no later
  -- than any charge in the new one.
  local function decode(bytes, level)
    local count, period, time, used, starts, ends, date = unpack_from(DATED_COUNT, bytes)
    if now >= ends and (time < ends or window_number(level.date, period) > window_number(date, period)) then
      used, starts = 0, now
    end
    return {
      key = level.key, count = count, period = period, burst = count,
      time = max(now, time), used = used, starts = starts, ends = ends,
      date = level.date, next_midnight = level.next_midnight,
    }
  end

  local function encode(level)
    return pack(DATED_COUNT, level.count, level.period, level.time, level.used, level.starts, level.ends, level.date)
  end

  local function load(key, limit)
    local stored, count, period, time, used, starts, ends = call('GET', key)
    local formers, level = stored and formers_from(stored, DATED_COUNT_BYTES + 1), nil
    if formers then
      local date, next_midnight = today(limit)
      level = decode(stored, { key = key, date = date, next_midnight = next_midnight })
      level.stored_formers = formers
      if level.period == limit.period and now >= level.ends then
        level.starts, level.ends = window_at(now, limit)
      end
    else
      if stored then
        count, period, time, used, starts, ends = unpack_from(COUNT, stored)
      end
      if not stored or now >= ends then
        count, period, time, used = limit.count, limit.period, now, 0
        starts, ends = window_at(now, limit)
      end
      level = {
        key = key, count = count, period = period, burst = count,
        time = max(now, time), used = used, starts = starts, ends = ends,
      }
    end
    -- Found here, since nothing may fail once another key has been written.
    if level.period ~= limit.period then
      level.date, level.next_midnight = today(limit)
      level.new_starts, level.new_ends = window_at(now, limit)
    end
    return level
  end

  local function adopt(level, limit)
    if limit.bounds and level.new_ends then
      level.starts, level.ends = level.new_starts, level.new_ends
    end
  end

  local function used(level)
    return level.used
  end

  local function charge(level, cost)
    level.used = level.used + min(cost, max(2 * level.count - level.used, 0))
  end

  local function credit(level, amount, charged_at, period)
    if period == level.period and charged_at >= level.starts then
      level.used = max(level.used - amount, 0)
    end
  end

  local function numbers(level)
    return level.used, level.ends
  end

  local function save(level)
    local state = level.formers and encode(level)
      or pack(COUNT, level.count, level.period, level.time, level.used, level.starts, level.ends)
    set(level, state, level.ends)
  end

  -- A level that has outlived its window knows only the date on which its new one ends. The clocks may
  -- change before then, so half a microsecond is added, which tells the client to take the nearest midnight.
  local function time_using(level)
    if now < level.ends then
      return level.ends
    end
    local date, window = level.date + 1, window_number(level.date, level.period)
    while window_number(date, level.period) == window do
      date = date + 1
    end
    return level.next_midnight + (date - level.date - 1) * DAY + 0.5
  end

  return {
    load = load, adopt = adopt, used = used, charge = charge, credit = credit, undo = credit,
    numbers = numbers, save = save, time_using = time_using, encode = encode, decode = decode,
    is_calendar = true,
  }
end

