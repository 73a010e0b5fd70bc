-- The token bucket, the leaky bucket and the fixed window. The debt is `whole` tokens and
-- `fraction` / period of another. `cut` is usage that a smaller quota had no room for, which
-- comes back if the quota changes again before `cut_until`.
local bucket = {}
local BUCKET = '>dddddddd'

local function refills_at_intervals(level)
  return level.kind >= INTERVAL
end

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
  if refills_at_intervals(level) then
    pay_off(level, (floor(level.time / period) - floor(since / period)) * count, 0)
  else
    pay_off(level, scale(level.time - since, count, period))
  end
end

local function full_at(level)
  local count, period = level.count, level.period
  if refills_at_intervals(level) then
    return (floor(level.time / period) + ceil(level.whole / count)) * period
  end
  local micros, rest = scale(level.whole, period, count)
  return level.time + micros + ceil((rest + level.fraction) / count)
end

function bucket.load(key, limit)
  local count, period, burst = limit.count, limit.period, limit.burst
  local since, whole, fraction, cut, cut_until = now, 0, 0, 0, 0
  local stored = call('GET', key)
  if stored then
    count, period, burst, since, whole, fraction, cut, cut_until = unpack_from(BUCKET, stored)
  end
  local level = {
    key = key, kind = limit.kind, count = count, period = period, burst = burst,
    time = max(now, since), whole = whole, fraction = fraction, cut = cut, cut_until = cut_until,
  }
  if now > since then
    refill(level, since)
  end
  if level.time >= cut_until then
    level.cut, level.cut_until = 0, 0
  end
  return level
end

function bucket.used(level)
  return level.fraction > 0 and level.whole + 1 or level.whole
end

function bucket.adopt(level, limit)
  local used = bucket.used(level)
  local most = limit.burst + min(max(used - level.burst, 0), limit.burst)
  if used + level.cut > most then
    level.cut, level.cut_until = used + level.cut - most, max(level.cut_until, full_at(level))
    level.whole, level.fraction = most, 0
  else
    local fraction, rest = scale(level.fraction, limit.period, level.period)
    fraction = rest > 0 and fraction + 1 or fraction
    level.whole = level.whole + level.cut + floor(fraction / limit.period)
    level.fraction, level.cut, level.cut_until = fraction % limit.period, 0, 0
  end
end

function bucket.charge(level, cost)
  level.whole = level.whole + cost
  if level.whole >= 2 * level.burst then
    level.whole, level.fraction = 2 * level.burst, 0
  end
end

function bucket.credit(level, amount, charged_at, period)
  local same_window = period == level.period
    and floor(charged_at / period) == floor(level.time / period)
  if level.kind ~= FIXED or same_window then
    pay_off(level, amount, 0)
  end
end

-- What has refilled since the charge might have overflowed without it, so that part stays. So does
-- a place in a leaky bucket, which may have others behind it.
function bucket.undo(level, amount, charged_at)
  local charge = {
    kind = level.kind, count = level.count, period = level.period,
    time = max(level.time, charged_at), whole = amount, fraction = 0,
  }
  refill(charge, charged_at)
  if level.kind ~= LEAKY then
    pay_off(level, charge.whole, charge.fraction)
  end
end

function bucket.figures(level)
  return level.whole, level.fraction
end

function bucket.save(level)
  local state = pack(BUCKET, level.count, level.period, level.burst,
    level.time, level.whole, level.fraction, level.cut, level.cut_until)
  call('SET', level.key, state, 'PX', millis_until(max(full_at(level), level.cut_until)))
end

