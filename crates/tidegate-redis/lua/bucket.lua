-- The token bucket, the leaky bucket and the fixed window. The debt is `whole` tokens and
-- `fraction` / period of another. bucket_rest.lua has what a plain check does not need.
if part == 'bucket' then
  local BUCKET = '<ddddddddd'
  local bucket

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
    local count, period, time = level.count, level.period, level.time
    if level.kind >= INTERVAL then
      pay_off(level, ((time - time % period) - (since - since % period)) / period * count, 0)
    else
      pay_off(level, scale(time - since, count, period))
    end
  end

  local function full_at(level)
    local count, period = level.count, level.period
    if level.kind >= INTERVAL then
      return level.time - level.time % period + ceil(level.whole / count) * period
    end
    local micros, rest = scale(level.whole, period, count)
    return level.time + micros + ceil((rest + level.fraction) / count)
  end

  local function used(level)
    return level.fraction > 0 and level.whole + 1 or level.whole
  end

  -- A former has no key of its own, and gives its `bytes`.
  local function load(key, limit, bytes)
    local stored = bytes or call('GET', key)
    local count, period, burst = limit.count, limit.period, limit.burst
    local time, whole, fraction, cost, since, ends, offset = now, 0, 0, 0, 0, 0, 0
    if stored then
      count, period, burst, time, whole, fraction, cost, since, ends, offset = unpack_from(BUCKET, stored)
    end
    local level = {
      key = key, kind = limit.kind, count = count, period = period, burst = burst,
      time = time, whole = whole, fraction = fraction,
    }
    if stored and (ends > 0 or #stored >= offset) then
      in_full(bucket).read_rest(level, stored, offset, cost, since, ends)
    end
    if now > time and level.surplus then
      bucket.advance_with_surplus(level)
    elseif now > time then
      level.time = now
      refill(level, time)
    end
    return level
  end

  local function charge(level, cost)
    level.whole = level.whole + cost
    if level.whole >= 2 * level.burst then
      level.whole, level.fraction = 2 * level.burst, 0
    end
  end

  local function numbers(level)
    return level.whole, level.fraction
  end

  local function save(level)
    local cost, since, ends, more = 0, 0, 0, nil
    if level.surplus then
      cost, since, ends, more = bucket.encode_surplus(level)
    end
    local state = pack(BUCKET, level.count, level.period, level.burst,
      level.time, level.whole, level.fraction, cost, since, ends)
    if more then
      return set(level, state .. more, max(ends, full_at(level)))
    end
    set(level, state, full_at(level))
  end

  local function rest()
    define('rest of bucket', bucket, BUCKET, pay_off, refill, full_at)
  end

  bucket = { load = load, used = used, charge = charge, numbers = numbers, save = save, rest = rest }
  return bucket
end

