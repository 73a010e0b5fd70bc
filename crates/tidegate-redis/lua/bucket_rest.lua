-- The rest of a bucket: changes of quota, refunds, and being a former.
--
-- A `surplus` is usage that a smaller quota had no room for. It refuses nothing, but counts again at
-- the next change of quota, so that moving back does not give it again. It is a level of its own,
-- under the larger quota. That quota's refill first matches what the bucket regains, and only the
-- rest drains the surplus.
if part == 'rest of bucket' then
  local bucket, BUCKET, pay_off, refill, full_at = ...
  -- It follows BUCKET if there is one.
  local SURPLUS, SURPLUS_BYTES = '<ddddd', 40
  local used = bucket.used

  -- The debt with its fraction in 1/period of a token, rounded up.
  local function debt_in(level, period)
    local fraction, rest = scale(level.fraction, period, level.period)
    fraction = rest > 0 and fraction + 1 or fraction
    return level.whole + floor(fraction / period), fraction % period
  end

  -- A new level: the debts of both, under the quota of the first.
  local function sum(level, other)
    local period = level.period
    local whole, fraction = debt_in(other, period)
    fraction = fraction + level.fraction
    return {
      kind = level.kind, count = level.count, period = period, burst = level.burst, time = level.time,
      whole = level.whole + whole + floor(fraction / period), fraction = fraction % period,
    }
  end

  -- Version 0.1.0 stores only that `cost` drains between `since` and `ends`. This makes up a quota
  -- that pays off the key by then.
  local function surplus_without_quota(level, cost, since, ends)
    local count, period = 2 ^ 45, ends
    if level.kind < INTERVAL then
      -- A span of over a year is too wide for `scale`, so it is counted in larger units.
      local unit = ceil((ends - since) / 2 ^ 45)
      period = ceil((ends - level.time) / unit)
      local left, rest = scale(cost, period, ceil((ends - since) / unit))
      cost = rest > 0 and left + 1 or left
      count = ceil((cost + used(level)) / unit)
    end
    return {
      kind = level.kind, count = count, period = period, burst = cost + level.burst,
      time = level.time, whole = cost, fraction = 0, since = since,
    }
  end

  local function stored_surplus(level, stored, offset, cost, since, ends)
    if #stored < offset then
      return surplus_without_quota(level, cost, since, ends)
    end
    local count, period, burst, fraction, set_aside_at = unpack_from(SURPLUS, stored, offset)
    return {
      kind = level.kind, count = count, period = period, burst = burst, time = level.time,
      whole = fraction > 0 and cost - 1 or cost, fraction = fraction, since = set_aside_at,
    }
  end

  function bucket.read_rest(level, stored, offset, cost, since, ends)
    if max(now, level.time) < ends then
      level.surplus = stored_surplus(level, stored, offset, cost, since, ends)
    end
    level.stored_formers = formers_from(stored, offset + (ends > 0 and SURPLUS_BYTES or 0))
  end

  function bucket.encode_surplus(level)
    local surplus = level.surplus
    return used(surplus), level.time, full_at(sum(surplus, level)),
      pack(SURPLUS, surplus.count, surplus.period, surplus.burst, surplus.fraction, surplus.since)
  end

  function bucket.advance_with_surplus(level)
    local surplus, since = level.surplus, level.time
    local total = sum(surplus, level)
    level.time, total.time, surplus.time = now, now, now
    refill(level, since)
    refill(total, since)
    pay_off(total, debt_in(level, total.period))
    -- Where the bucket is the faster, the surplus stays as it is.
    if total.whole < surplus.whole or total.whole == surplus.whole and total.fraction < surplus.fraction then
      surplus.whole, surplus.fraction = total.whole, total.fraction
    end
    level.surplus = used(surplus) > 0 and surplus or nil
  end

  function bucket.adopt(level, limit)
    local most = limit.burst + min(max(used(level) - level.burst, 0), limit.burst)
    -- All that the key owes, under the largest bucket that it owes to.
    local surplus, owed = level.surplus, nil
    if surplus and surplus.burst >= level.burst then
      owed = sum(surplus, level)
    else
      owed = sum(level, surplus or { whole = 0, fraction = 0, period = 1 })
    end
    if used(owed) <= most then
      level.surplus, level.whole, level.fraction = nil, debt_in(owed, limit.period)
      return
    end
    owed.whole, owed.since = owed.whole - most, level.time
    -- Settling up between changes of quota could otherwise add to it without end.
    if owed.whole >= 2 * owed.burst then
      owed.whole, owed.fraction = 2 * owed.burst, 0
    end
    level.surplus, level.whole, level.fraction = owed, most, 0
  end

  function bucket.credit(level, amount, charged_at, period)
    local same_window = period == level.period
      and floor(charged_at / period) == floor(level.time / period)
    if level.kind == FIXED and not same_window then
      return
    end
    local surplus = level.surplus
    if surplus and charged_at <= surplus.since then
      local left = used(surplus)
      pay_off(surplus, amount, 0)
      level.surplus, amount = left > amount and surplus or nil, max(amount - left, 0)
    end
    pay_off(level, amount, 0)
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

  function bucket.time_using(level, most)
    return (floor(level.time / level.period) + ceil((level.whole - most) / level.count)) * level.period
  end

  function bucket.encode(level)
    return pack(BUCKET, level.count, level.period, level.burst, level.time, level.whole, 0, 0, 0, 0)
  end

  function bucket.decode(bytes, level)
    return bucket.load(level.key, level, bytes)
  end
end

