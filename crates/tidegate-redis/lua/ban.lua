-- A key's latest ban, which has a key of its own. `BanTerms::next` in the core has the same rule.
if part == 'bans' then
  local BAN = '<ddd'

  local function load(ban, key)
    local stored = call('GET', key)
    ban.key, ban.ends, ban.length, ban.forgotten_at = key, 0, 0, 0
    if stored then
      ban.ends, ban.length, ban.forgotten_at = unpack_from(BAN, stored)
    end
  end

  local function encode(ban)
    return pack(BAN, ban.ends, ban.length, ban.forgotten_at)
  end

  local function save(ban, ends, length, forgotten_at)
    ban.ends, ban.length, ban.forgotten_at = ends, length, forgotten_at
    call('SET', ban.key, encode(ban), 'PX', millis_until(forgotten_at))
  end

  local function start(ban)
    local length = now < ban.forgotten_at and max(min(2 * ban.length, ban.longest), ban.first) or ban.first
    save(ban, now + length, length, now + length + (ban.longest > ban.first and ban.longest or 0))
  end

  return { load = load, encode = encode, save = save, start = start }
end

