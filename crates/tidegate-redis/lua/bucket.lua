-- The token bucket, the leaky bucket and the fixed window. The debt is `whole` tokens and
-- `fraction` / period of another.
--
-- A `surplus` is usage that a smaller quota had no room for. It holds nothing up, but counts again
-- if the quota changes before it `ends`, so that changing the quota and back frees nothing.
local function define_bucket()
  local BUCKET, NO_SURPLUS = '<ddddddddd', { cost = 0, since = 0, ends = 0 }

  local function pay_off(level, whole, fraction)
    whole, fraction = level.whole - whole, level.fraction - fraction
    if fraction < 0 then
      whole, fraction = whole - 1, fraction + level.period
    end
    if whole < 0 then
      whole, fraction = 0, 0
    end
    level.whole, level.fraction = whole, fraction
  end

  -- After a long idle spell the amount is inexact, but then it is far more than any debt.
  local function refill(level, since)
    local count, period = level.count, level.period
    if level.kind >= INTERVAL then
      pay_off(level, (floor(level.time / period) - floor(since / period)) * count, 0)
    else
      pay_off(level, scale(level.time - since, count, period))
    end
  end

  local function full_at(level)
    local count, period = level.count, level.period
    if level.kind >= INTERVAL then
      return (floor(level.time / period) + ceil(level.whole / count)) * period
    end
    local micros, rest = scale(level.whole, period, count)
    return level.time + micros + ceil((rest + level.fraction) / count)
  end

  local function idle_at(level)
    return level.surplus and max(level.surplus.ends, full_at(level)) or full_at(level)
  end

  -- It drains evenly where tokens trickle in, and elsewhere goes all at once.
  local function surplus_left(level)
    local surplus = level.surplus
    if not surplus or level.kind >= INTERVAL then
      return surplus and surplus.cost or 0
    end
    -- A span of over a year is too wide for `scale`, so it is counted in larger units.
    local span = surplus.ends - surplus.since
    local unit = ceil(span / 2 ^ 45)
    local left, rest = scale(surplus.cost, ceil((surplus.ends - level.time) / unit), ceil(span / unit))
    return rest > 0 and left + 1 or left
  end

  local function load(key, limit)
    local count, period, burst = limit.count, limit.period, limit.burst
    local time, whole, fraction, cost, since, ends = now, 0, 0, 0, 0, 0
    local stored = call('GET', key)
    if stored then
      count, period, burst, time, whole, fraction, cost, since, ends = unpack_from(BUCKET, stored)
    end
    local level = {
      key = key, kind = limit.kind, count = count, period = period, burst = burst,
      time = time, whole = whole, fraction = fraction,
    }
    if now > time then
      level.time = now
      refill(level, time)
    end
    if level.time < ends then
      level.surplus = { cost = cost, since = since, ends = ends }
    end
    return level
  end

  local function used(level)
    return level.fraction > 0 and level.whole + 1 or level.whole
  end

  local function adopt(level, limit)
    local owed, surplus = used(level), surplus_left(level)
    local most = limit.burst + min(max(owed - level.burst, 0), limit.burst)
    local excess = owed + surplus - most
    level.surplus = excess > 0 and { cost = excess, since = level.time, ends = idle_at(level) } or nil
    if excess > 0 then
      level.whole, level.fraction = most, 0
    else
      local fraction, rest = scale(level.fraction, limit.period, level.period)
      fraction = rest > 0 and fraction + 1 or fraction
      level.whole = level.whole + surplus + floor(fraction / limit.period)
      level.fraction = fraction % limit.period
    end
  end

  local function charge(level, cost)
    level.whole = level.whole + cost
    if level.whole >= 2 * level.burst then
      level.whole, level.fraction = 2 * level.burst, 0
    end
  end

  local function credit(level, amount, charged_at, period)
    local same_window = period == level.period
      and floor(charged_at / period) == floor(level.time / period)
    if level.kind == FIXED and not same_window then
      return
    end
    local surplus = level.surplus
    if surplus and charged_at <= surplus.since then
      local left = surplus_left(level)
      surplus.cost, surplus.since = left - amount, level.time
      level.surplus, amount = left > amount and surplus or nil, max(amount - left, 0)
    end
    pay_off(level, amount, 0)
  end

  -- What has refilled since the charge might have overflowed without it, so that part stays. So does
  -- a place in a leaky bucket, which may have others behind it.
  local function undo(level, amount, charged_at)
    local charge = {
      kind = level.kind, count = level.count, period = level.period,
      time = max(level.time, charged_at), whole = amount, fraction = 0,
    }
    refill(charge, charged_at)
    if level.kind ~= LEAKY then
      pay_off(level, charge.whole, charge.fraction)
    end
  end

  local function figures(level)
    return level.whole, level.fraction
  end

  local function save(level)
    local surplus = level.surplus or NO_SURPLUS
    local state = pack(BUCKET, level.count, level.period, level.burst,
      level.time, level.whole, level.fraction, surplus.cost, surplus.since, surplus.ends)
    call('SET', level.key, state, 'PX', millis_until(idle_at(level)))
  end

  return {
    load = load, adopt = adopt, used = used, charge = charge, credit = credit, undo = undo,
    figures = figures, save = save,
  }
end

