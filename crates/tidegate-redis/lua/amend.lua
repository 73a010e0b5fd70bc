-- The steps that change an earlier charge or a ban, and so give no decision.
if part == 'amend' then
  local SETTLE, BAN = 3, 9

  -- A key is settled under the quota that it has now, which may be newer than the receipt's. The
  -- reply has, for each limit, how much of its amount was above the ceiling on debt.
  local function settle(limits, action)
    local reply = ''
    for _, limit in ipairs(limits) do
      local algorithm, level = in_full(limit.algorithm), limit.level
      local uncharged = 0
      if limit.kind == FLIGHT then
        algorithm.charge(level, limit.amount)
        algorithm.save(level)
      elseif limit.amount > 0 then
        -- A recovered key might have expired by now, so the quota that it had must not matter.
        if algorithm.used(level) == 0 and not level.surplus and not level.formers then
          adopt_quota(level, limit)
        end
        uncharged = max(limit.amount - max(2 * level.burst - algorithm.used(level), 0), 0)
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
      reply = reply .. pack('<d', uncharged)
    end
    return reply
  end

  -- Zero for a key that is missing.
  local function last_written(limit)
    local level = limit.level
    if limit.algorithm.is_log then
      return level.newest and level.newest.time or 0
    end
    local stored = call('GET', level.key)
    return stored and unpack_from('<d', stored, limit.kind <= FIXED and 25 or 17) or 0
  end

  -- How much of what a process saw was lost in a restart and has not been restored. The key `restored` has the last write
  -- that the first such bill found, and the usage that is accounted for. So bills add up to the largest sight, whatever
  -- else is charged between them.
  local function restore(limit, bill, used, restored)
    local stored, written_at, baseline = call('GET', restored), last_written(limit), used
    if stored then
      written_at, baseline = unpack_from('<dd', stored)
    end
    local lost = written_at < bill.lost_before and max(bill.seen - baseline, 0) or 0
    if lost > 0 or not stored then
      local life = millis_until(min(bill.expires_at, now + 3600e6))
      call('SET', restored, pack('<dd', written_at, baseline + lost), 'PX', life)
    end
    return lost
  end

  -- Charges what a process admitted without Redis. The key `paid` has the total of the last bill that ran, so
  -- a bill that is sent again charges only what is new. The reply is that of `settle`.
  local function pay(limit, bill, paid, restored)
    local algorithm, level = limit.algorithm, limit.level
    if now >= bill.expires_at then
      return pack('<d', 0)
    end
    if not has_quota(level, limit) then
      adopt_quota(level, limit)
    end
    -- Like a sight, `used` has what former quotas withhold.
    local used, due = limit.burst - room_in(limit), min(limit.amount, bill.total - (call('GET', paid) or 0))
    local lost = bill.lost_before > 0 and restore(limit, bill, used, restored) or 0
    if due > 0 then
      call('SET', paid, digits(bill.total), 'PX', millis_until(bill.expires_at))
    end
    -- The calls whose replies were lost did run, if they are just what the key has gained.
    if used == bill.seen + bill.in_doubt then
      due = due - bill.in_doubt
    end
    due = max(due, 0) + lost
    if due > 0 then
      algorithm.charge(level, due)
      algorithm.save(level)
    end
    return pack('<d', 0)
  end

  return function(step, keys_before)
    local limit = step.limits[1]
    if step.bill then
      return pay(limit, step.bill, KEYS[keys_before + 2], KEYS[keys_before + 3])
    elseif step.action ~= BAN then
      return settle(step.limits, step.action)
    elseif step.number > limit.ban.ends then
      bans.save(limit.ban, step.number, limit.amount, limit.charged_at)
    end
    return pack('<d', 0)
  end
end

