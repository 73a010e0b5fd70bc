-- The sliding window log, as a sorted set. Rank 0 holds the quota. The rest are entries scored by
-- time, one for each microsecond in which something was charged. An entry carries a running total,
-- so the cost in the window is a subtraction and every search is a binary one.
--
-- `level.first` is the rank of the oldest entry that counts, `logged` is the cost from there on,
-- and `added` is what has been charged and not yet saved. A former is another view of the same entries,
-- which stay for as long as the one with the longest period counts them.
if part == 'log' then
  local QUOTA, QUOTA_BYTES, ENTRY = '<dd', 16, '<ddd'
  -- The largest count since the key last recovered follows its quota, if that is another or it has formers.
  local KEPT, KEPT_BYTES = '<d', 8
  -- Totals wrap here, far above what a window can hold, so that a busy key stays exact for ever.
  local WRAP = 2 ^ 48
  -- Above any capacity and its overdraft. Only refusals on a stopped clock could pass it.
  local MAX_ENTRY_COST = 2 ^ 42
  -- Each write adds one entry at most, so this keeps up, and no check pays for a long log.
  local MAX_TRIM = 128
  local log

  local function entry_at(key, rank)
    rank = digits(rank)
    local member = call('ZRANGE', key, rank, rank)[1]
    local time, total, cost = unpack_from(ENTRY, member)
    return { time = time, total = total, cost = cost, member = member }
  end

  local function put_entry(key, time, total, cost)
    call('ZADD', key, digits(time), pack(ENTRY, time, total % WRAP, cost))
  end

  local function rank_after(key, time)
    return 1 + call('ZCOUNT', key, '0', digits(time))
  end

  local function count_entries_after(level, cutoff)
    level.first, level.logged = level.last + 1, 0
    if level.newest and level.newest.time > cutoff then
      level.first = rank_after(level.key, cutoff)
      level.oldest = entry_at(level.key, level.first)
      level.logged = (level.newest.total - level.oldest.total + level.oldest.cost) % WRAP
    end
  end

  -- The rank and time of the entry at whose expiry `amount` has left the window.
  local function entry_freeing(level, amount)
    if amount > level.logged then
      return level.last + 1, level.time
    elseif amount <= level.oldest.cost then
      return level.first, level.oldest.time
    end
    local base = level.oldest.total - level.oldest.cost
    local low, high, time = level.first + 1, level.last, level.newest.time
    while low < high do
      local middle = floor((low + high) / 2)
      local entry = entry_at(level.key, middle)
      if (entry.total - base) % WRAP >= amount then
        high, time = middle, entry.time
      else
        low = middle + 1
      end
    end
    return high, time
  end

  local function load(key, limit)
    local level = {
      key = key, count = limit.count, period = limit.period, time = now, last = 0, added = 0,
      header = call('ZRANGE', key, '0', '0')[1],
    }
    if level.header then
      level.count, level.period = unpack_from(QUOTA, level.header)
      level.last = call('ZCARD', key) - 1
    end
    if level.last > 0 then
      level.newest = entry_at(key, level.last)
      level.time = max(now, level.newest.time)
    end
    level.burst = level.count
    count_entries_after(level, level.time - level.period)
    if level.header and #level.header > QUOTA_BYTES then
      level.stored_formers = formers_from(level.header, QUOTA_BYTES + KEPT_BYTES + 1)
      if level.logged > 0 or level.stored_formers then
        level.kept = unpack_from(KEPT, level.header, QUOTA_BYTES + 1)
      end
    end
    return level
  end

  local function encode(level)
    return pack(QUOTA, level.count, level.period)
  end

  -- The view that counts the most entries, and the most that any view reads of them.
  local function keeper_of(level)
    local keeper, count, formers = level, max(level.count, level.kept or 0), level.formers
    for index = 1, formers and #formers or 0 do
      local former = formers[index]
      keeper, count = former.period > keeper.period and former or keeper, max(count, former.count)
    end
    return keeper, count
  end

  local function used(level)
    return level.logged + level.added
  end

  local function charge(level, cost)
    level.added = level.added + min(cost, max(2 * level.count - used(level), 0))
  end

  local function numbers(level)
    return level.logged, level.logged > 0 and level.newest.time + level.period or 0
  end

  local function trim(level, keeper, kept)
    local dead = keeper.first - 1
    if (level.overfull or keeper ~= level) and used(keeper) > kept then
      -- An entry followed by a whole count decides nothing, since those outlive it.
      dead = entry_freeing(keeper, used(keeper) - kept + 1) - 1
      dead = level.overfull and dead or min(dead, level.first - 1)
    elseif not level.trim_fully then
      dead = min(dead, MAX_TRIM)
    end
    if dead > 0 then
      call('ZREMRANGEBYRANK', level.key, '1', digits(dead))
    end
    return dead < level.last and level.newest
  end

  local function save(level)
    local key, header, formers = level.key, encode(level), level.formers
    local keeper, kept = keeper_of(level)
    if formers or kept > level.count then
      header = header .. pack(KEPT, kept) .. (formers and formers.bytes or '')
    end
    if header ~= level.header then
      call('ZADD', key, '-1', header)
      if level.header then
        call('ZREM', key, level.header)
      end
    end
    local newest = trim(level, keeper, kept) or { time = -1, total = 0 }
    if level.added > 0 and newest.time == level.time then
      local added = min(level.added, MAX_ENTRY_COST - newest.cost)
      call('ZREM', key, newest.member)
      put_entry(key, level.time, newest.total + added, newest.cost + added)
    elseif level.added > 0 then
      put_entry(key, level.time, newest.total + level.added, level.added)
    end
    local ends = (level.added > 0 and level.time or newest.time) + level.period
    call('PEXPIRE', key, millis_until(max(ends, formers and formers.ends or 0)))
  end

  local function rest()
    function log.decode(bytes, level)
      local count, period = unpack_from(QUOTA, bytes)
      local view = {
        key = level.key, count = count, period = period, burst = count,
        time = level.time, last = level.last, newest = level.newest, added = 0,
      }
      count_entries_after(view, level.time - period)
      return view
    end

    function log.adopt(level, limit)
      if level.logged > 0 or level.formers then
        level.kept = max(level.count, level.kept or 0)
      end
      if limit.period < level.period then
        count_entries_after(level, level.time - limit.period)
      end
      -- A longer period must not bring expired entries back.
      level.trim_fully = level.trim_fully or limit.period > level.period
    end

    function log.charge_refusals(level, cost)
      level.added = level.added + min(cost, select(2, keeper_of(level)))
      level.overfull = true
    end

    -- Every later total changes, so this takes time in proportion to the entries since the charge.
    function log.credit(level, amount, charged_at)
      if charged_at <= level.time - keeper_of(level).period then
        return
      end
      local rank = rank_after(level.key, charged_at - 1)
      if rank > level.last or entry_at(level.key, rank).time ~= charged_at then
        return
      end
      local members = call('ZRANGE', level.key, digits(rank), '-1')
      call('ZREMRANGEBYRANK', level.key, digits(rank), '-1')
      for index, member in ipairs(members) do
        local time, total, cost = unpack_from(ENTRY, member)
        if index == 1 then
          amount = min(amount, cost)
          cost = cost - amount
        end
        if cost > 0 then
          put_entry(level.key, time, total - amount, cost)
        end
      end
    end

    function log.time_using(level, most)
      local _, time = entry_freeing(level, used(level) - most)
      return time + level.period
    end

    log.undo, log.encode = log.credit, encode
  end

  log = { load = load, used = used, charge = charge, numbers = numbers, save = save, rest = rest, is_log = true }
  return log
end

