-- Charges as much of the amount as the key can spare, and replies as `decide` does. A lease gets
-- at most an eighth of what is left below the `headroom`, so that other processes find some too. It is a
-- multiple of `cost`, since a remainder could not be spent.
if part == 'lease' then
  return function(step)
    local limit, cost, headroom = step.limits[1], step.number, step.headroom
    local algorithm, level = limit.algorithm, limit.level
    if not has_quota(level, limit) then
      adopt_quota(level, limit)
    end
    local room, wanted = max(room_in(limit) - headroom, 0), limit.amount
    -- A bucket takes back only a part of what goes unspent. So that this cannot drain it, a bucket
    -- that is half full grants half.
    if limit.kind == TOKEN or limit.kind == INTERVAL then
      wanted = ceil(wanted / cost * (room / limit.burst)) * cost
    end
    local granted = floor(min(wanted, room / 8) / cost) * cost
    local first, second = algorithm.numbers(level)
    local figures
    if level.formers then
      local formers_room, _, formers_end = algorithm.bound(level, 0)
      figures = pack(LEVEL_WITH_FORMERS, 1, granted, level.time, first, second, 0, formers_room, 0, formers_end)
    end
    if granted > 0 then
      algorithm.charge(level, granted)
      algorithm.save(level)
    end
    return figures or pack(LEVEL, 0, granted, level.time, first, second, 0)
  end
end

