-- The quotas of other periods that a key has been under. src/engine/formers in the core says why they are
-- kept. Each is a level of its own, and is charged whatever the key is.
--
-- This gives `plain`, which is any algorithm that counts by periods, for a key that has formers or is
-- about to. `level.formers` is their list, and it has `since` and `ends` as the core's has `since` and `until`.
if part == 'formers' then
  local plain, DAY = ..., 86400e6
  local HEAD, HEAD_BYTES, FORMER, FORMER_BYTES = '<dd', 16, '<dd', 16
  local MAX_COUNT, MAX_PER_MICROSECOND, MAX_REFILL = 1e12, 1e4, 50 * 366 * DAY
  local used = plain.used

  -- A month's period has its first day added.
  local function length(level)
    return plain.is_calendar and level.period - level.period % DAY or level.period
  end

  local function refills(level, other)
    return ceil(length(level) / length(other)) * other.count
  end

  -- The quota of `level`, raised to all that `other` could admit in one of its periods.
  local function covering(level, other)
    local period, given = length(level), refills(level, other)
    -- A month overlaps two of those that start on another day.
    if period == length(other) and level.period ~= other.period then
      given = 2 * given
    end
    local count = max(level.count, min(given, MAX_COUNT, MAX_PER_MICROSECOND * period))
    local burst = count
    if level.burst ~= level.count or other.burst ~= other.count then
      burst = max(level.burst, min(given - other.count + other.burst, MAX_COUNT, floor(MAX_REFILL / period) * count))
    end
    return { count = count, period = level.period, burst = burst }
  end

  -- The quota of `limit`, with room for all that a key can have used under `other`.
  local function holding(limit, other)
    local quota = covering(limit, other)
    quota.burst = min(max(limit.burst, other.burst), quota.burst)
    quota.count = max(min(quota.count, quota.burst), limit.count)
    return quota
  end

  -- Gives a former a quota that covers the key's new one. Of two months that start on different
  -- days, the more generous binds as it is. A log slides, and needs no more than its own count.
  local function raise(former, quota, limit)
    local stays = quota.period == limit.period or length(quota) == length(limit) and quota.count >= limit.count
    quota = (plain.is_log or stays) and quota or covering(quota, limit)
    if quota.count ~= former.count or quota.burst ~= former.burst then
      plain.adopt(former, quota)
      former.count, former.burst = quota.count, quota.burst
    end
    former.surplus = nil
  end

  local function binds(former, level)
    return level.time < former.binds_until
      and former.count >= refills(former, level) and former.burst >= level.burst
  end

  local function read(level)
    local bytes = level.stored_formers
    if bytes then
      local formers, offset = {}, HEAD_BYTES + 1
      formers.ends, formers.since = unpack_from(HEAD, bytes)
      while offset <= #bytes do
        local binds_until, size = unpack_from(FORMER, bytes, offset)
        offset = offset + FORMER_BYTES + size
        formers[#formers + 1] = plain.decode(bytes:sub(offset - size, offset - 1), level)
        formers[#formers].binds_until = binds_until
      end
      level.formers = formers
    end
  end

  -- Adds the quota that the key leaves, and gives the key the state of the former to go on from.
  local function leave(level, limit, formers)
    local left = {}
    for field, value in pairs(level) do
      left[field] = value
    end
    left.formers = nil
    raise(left, left.surplus and covering(left, left.surplus) or left, limit)
    left.binds_until = used(left) > 0 and plain.time_using(left, 0) or level.time
    -- Only a log keeps a former of its own period, which has the largest count.
    local own = #formers + 1
    for index, former in ipairs(formers) do
      if former.period == left.period then
        own, left.binds_until = index, max(left.binds_until, former.binds_until)
        left.count, left.burst = max(left.count, former.count), max(left.count, former.count)
      end
    end
    formers[own] = left

    local function owed(former)
      return plain.is_log and used(former) or min(used(former), former.burst)
    end
    local source, place, longest = left, nil, length(limit)
    for index, former in ipairs(formers) do
      longest = max(longest, length(former))
      if former.period == limit.period and not plain.is_log then
        source, place = former, index
      elseif not place and owed(former) > owed(source) then
        source = former
      end
    end
    formers.ends = max(formers.ends, left.binds_until, level.time + 2 * longest)
    for field, value in pairs(source) do
      level[field] = value
    end
    level.formers, level.surplus = formers, nil
    if place then
      table.remove(formers, place)
    else
      formers.since = level.time
      if not plain.is_log then
        -- What does not fit is a surplus for a whole window of the new period, however soon the former's own ends.
        local quota = holding(limit, level)
        plain.adopt(level, quota)
        level.count, level.period, level.burst, level.surplus = quota.count, quota.period, quota.burst, nil
      end
    end
    plain.adopt(level, limit)
    -- A key that goes back and forth could otherwise have each calendar's first day. A log's
    -- former has no window that ends, and later entries can fill it too.
    if place or plain.is_log then
      for _, former in ipairs(formers) do
        former.binds_until = formers.ends
      end
    end
  end

  local function adopt(level, limit)
    for _, former in ipairs(level.formers or {}) do
      raise(former, former, limit)
    end
    local leaves = level.period ~= limit.period or plain.is_log and limit.count < level.count
    if leaves and (level.formers or level.surplus or used(level) > 0) then
      leave(level, limit, level.formers or { ends = 0 })
    else
      plain.adopt(level, limit)
    end
  end

  local function everywhere(charge)
    return charge and function(level, cost)
      local before = used(level)
      charge(level, cost)
      for _, former in ipairs(level.formers or {}) do
        if plain.is_log then
          former.added = level.added
        else
          charge(former, used(level) - before)
        end
      end
    end
  end

  -- A window credits only charges of its own period, and one that is counted everywhere may as well have been.
  local function crediting(credit)
    return function(level, amount, charged_at, period)
      local formers = not plain.is_log and level.formers or {}
      local is_everywhere = formers.since and charged_at >= formers.since
      credit(level, amount, charged_at, is_everywhere and level.period or period)
      for _, former in ipairs(formers) do
        credit(former, amount, charged_at, is_everywhere and former.period or period)
      end
    end
  end

  -- The room in the formers that bind, when they have room for `cost`, and when the last stops binding.
  local function bound(level, cost)
    local room, time, ends = 2 ^ 52, 0, 0
    for _, former in ipairs(level.formers or {}) do
      if binds(former, level) then
        local free = former.burst - used(former)
        room, ends = min(room, free), max(ends, former.binds_until)
        if free < cost then
          time = max(time, min(plain.time_using(former, former.burst - cost), former.binds_until))
        end
      end
    end
    return max(room, 0), time, ends
  end

  local function save(level)
    local formers = level.formers
    if formers then
      formers.bytes = pack(HEAD, formers.ends, formers.since)
      for _, former in ipairs(formers) do
        local bytes = plain.encode(former)
        formers.bytes = formers.bytes .. pack(FORMER, former.binds_until, #bytes) .. bytes
      end
    end
    plain.save(level)
  end

  return setmetatable({
    read = read, adopt = adopt, bound = bound, save = save,
    charge = everywhere(plain.charge), charge_refusals = everywhere(plain.charge_refusals),
    credit = crediting(plain.credit), undo = crediting(plain.undo),
  }, { __index = plain })
end

