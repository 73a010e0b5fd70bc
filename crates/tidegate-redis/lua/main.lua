-- ARGV[1] is empty, or a test's time. Each later argument is a step: a header, then one limit for
-- each of the step's keys, which come in the same order in KEYS. The reply is the time, then for
-- each step its figures, or a list that holds an error message. src/wire.rs is the other side.
local CHECK, PEEK, PROBE, LEASE, PAY = 1, 2, 5, 6, 7

local function parse(text)
  local HEADER, LIMIT = '<Bd', '<Bddddd'
  -- One follows the header of a LEASE, and the other that of a PAY, which has one more key, or two if it restores.
  local HEADROOM, BILL = '<d', '<dddd'
  -- These follow a calendar window's limit.
  local BOUNDS = '<ddddddd'
  -- These follow a limit with bans, whose kind has BANNING added. The keys of the bans are the step's last.
  local TERMS, BANNING = '<dd', 128

  local action, number, offset = unpack_from(HEADER, text)
  local limits, bill, headroom, ban_keys = {}, nil, nil, 0
  if action == LEASE then
    headroom, offset = unpack_from(HEADROOM, text, offset)
  elseif action == PAY then
    bill = { total = number }
    bill.seen, bill.in_doubt, bill.expires_at, bill.lost_before, offset = unpack_from(BILL, text, offset)
  end
  while offset <= #text do
    local kind, count, period, burst, amount, charged_at, next_offset = unpack_from(LIMIT, text, offset)
    local limit = {
      kind = kind % BANNING, count = count, period = period, burst = burst, amount = amount,
      charged_at = charged_at, algorithm = false, level = false,
    }
    limits[#limits + 1], offset = limit, next_offset
    if limit.kind == CALENDAR then
      local before, starts, ends, after, date, midnight, next_midnight, past = unpack_from(BOUNDS, text, offset)
      limit.bounds = { before, starts, ends, after, date = date, midnight = midnight, next_midnight = next_midnight }
      offset = past
    end
    if kind >= BANNING then
      bans, ban_keys = bans or define('bans'), ban_keys + 1
      limit.ban = { number = ban_keys }
      limit.ban.first, limit.ban.longest, offset = unpack_from(TERMS, text, offset)
    end
  end
  local other_keys = #limits + (not bill and 0 or bill.lost_before > 0 and 2 or 1)
  return {
    action = action, number = number, limits = limits, bill = bill, headroom = headroom,
    other_keys = other_keys, keys = other_keys + ban_keys,
  }
end

-- Judges `times` equal requests, each of which must fit every limit. The reply has, for each
-- limit, how many passed and the level as it was before them.
local function decide(limits, times, writes)
  local admitted = times
  for index = 1, #limits do
    local limit = limits[index]
    if not has_quota(limit.level, limit) then
      adopt_quota(limit.level, limit)
    end
    if limit.amount > 0 then
      local room = limit.ban and limit.ban.ends > now and 0 or room_in(limit)
      if admitted * limit.amount > room then
        admitted = floor(max(room, 0) / limit.amount)
      end
    end
  end

  local reply = ''
  for index = 1, #limits do
    local limit = limits[index]
    local algorithm, level, cost = limit.algorithm, limit.level, limit.amount
    local first, second = algorithm.numbers(level)
    local fits_at, formers, formers_room, _, formers_end = 0, level.formers
    if formers then
      formers_room, _, formers_end = algorithm.bound(level, 0)
    end
    local changed, ban = false, limit.ban
    local was_banned = ban and ban.ends > now
    if cost > 0 and cost <= limit.burst then
      changed = level.adopted or admitted > 0
      if admitted > 0 then
        algorithm.charge(level, admitted * cost)
      end
      if ban and writes and not was_banned and ban.first > 0 and admitted < times and cost > room_in(limit) then
        bans.start(ban)
      end
      if admitted < times and algorithm.is_log and cost > room_in(limit) then
        in_full(algorithm)
        if limit.kind == LOG_REFUSED then
          -- Those after the one that starts a ban are not logged.
          algorithm.charge_refusals(level, (ban and ban.ends > now and 1 or times - admitted) * cost)
          changed = true
        end
        if algorithm.used(level) + cost > limit.count then
          fits_at = algorithm.time_using(level, limit.count - cost)
        end
      end
      if formers then
        fits_at = max(fits_at, (select(2, algorithm.bound(level, cost))))
      end
    end
    local figures
    if formers then
      local _, reset_at = algorithm.bound(level, limit.burst)
      figures = pack(LEVEL_WITH_FORMERS, 1, admitted, level.time, first, second, fits_at, formers_room, reset_at, formers_end)
    else
      figures = pack(LEVEL, 0, admitted, level.time, first, second, fits_at)
    end
    if changed and writes and not was_banned then
      algorithm.save(level)
    end
    reply = index > 1 and reply .. figures or figures
    if ban then
      reply = reply .. bans.encode(ban)
    end
  end
  return reply
end

local actions = {}

-- Whatever can fail does so in reading, before anything is written.
local function run(step, keys_before)
  local action, limits = step.action, step.limits
  for index = 1, #limits do
    local limit = limits[index]
    load(KEYS[keys_before + index], limit)
    if limit.ban then
      bans.load(limit.ban, KEYS[keys_before + step.other_keys + limit.ban.number])
    end
    -- A waiter's look has one key. It moves that to its quota, or the wait would not hold.
    if action == PROBE and not has_quota(limit.level, limit) then
      adopt_quota(limit.level, limit)
      limit.algorithm.save(limit.level)
      load(KEYS[keys_before + index], limit)
    end
  end
  if action == CHECK or action == PEEK or action == PROBE then
    return decide(limits, step.number, action == CHECK)
  end
  local part = action == LEASE and 'lease' or 'amend'
  actions[part] = actions[part] or define(part)
  return actions[part](step, keys_before)
end

-- Most steps of a call differ only in their keys, and are parsed once.
local replies, keys_before, steps = { now }, 0, {}
for index = 2, #ARGV do
  local text = ARGV[index]
  local step = steps[text] or parse(text)
  steps[text] = step
  -- A key that holds something foreign fails its own step only.
  local ok, reply = pcall(run, step, keys_before)
  replies[index] = ok and reply or { type(reply) == 'table' and reply.err or reply }
  keys_before = keys_before + step.keys
end
return replies
