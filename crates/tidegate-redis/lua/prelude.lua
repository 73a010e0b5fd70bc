#!lua
-- The line above makes a server that is out of memory refuse the script before it starts.
--
-- The script is this file and the others that src/wire.rs lists, joined in that order. Times are
-- microseconds since the Unix epoch. Every number is a whole one below 2^53, and so is exact.
--
-- Every call pays to make each function anew, and for each outer variable that one uses. So the files between
-- level.lua and main.lua are the body of one function, `define(part, ...)`, which makes only the part that is
-- asked for. A table of up to eight fields is much cheaper than a larger one.
--
-- Each algorithm works on a `level`, which is one key at `level.time`:
--   load(key, limit)       the level now, under the quota that it was stored with
--   adopt(level, limit)    the same usage under another quota
--   used(level)            rounded up
--   charge(level, cost)
--   credit(level, amount, charged_at, period)   a refund
--   undo(level, amount, charged_at, period)     no more than if the charge had not been made
--   numbers(level)         the two numbers from which the client works out its decisions
--   save(level)
--
-- formers.lua needs three more of those that count by periods:
--   time_using(level, most)     when a level that uses more first uses at most `most`
--   encode(level), decode(bytes, level)   a former of `level` as bytes, and back

local call, pack, unpack_from, format = redis.call, struct.pack, struct.unpack, string.format
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

-- src/algorithm.rs has the same numbers.
local TOKEN, LEAKY, INTERVAL, FIXED, COUNTER, LOG, LOG_REFUSED, CALENDAR, FLIGHT = 1, 2, 3, 4, 5, 6, 7, 8, 9

local define

-- A test's clock may stand still while the server's runs, so its keys live an hour longer.
local now, spare_millis = tonumber(ARGV[1]), 3600000
if not now then
  local time = call('TIME')
  now, spare_millis = time[1] * 1000000 + time[2], 2
end

-- Left to themselves, Lua and some servers write large numbers with an exponent. '%d' is the
-- faster format, but holds only 32 bits on some servers.
local function digits(number)
  return format(number < 2 ^ 31 and '%d' or '%.0f', number)
end

local function millis_until(time)
  -- The spare time covers the rounding.
  return digits((time > now and time - now or 0) / 1000 + spare_millis)
end

-- An algorithm may leave all but `load`, `used`, `charge`, `numbers` and `save` for its `rest` to define.
local function in_full(algorithm)
  local rest = algorithm.rest
  if rest then
    algorithm.rest = nil
    rest()
  end
  return algorithm
end

-- A key's formers follow its own state, and start with the time at which they are forgotten.
local function formers_from(stored, offset)
  return #stored >= offset + 7 and unpack_from('<d', stored, offset) > now and stored:sub(offset) or nil
end

-- `ends` is when the key's own state has recovered.
local function set(level, state, ends)
  local formers = level.formers
  if formers then
    state, ends = state .. formers.bytes, max(ends, formers.ends)
  end
  call('SET', level.key, state, 'PX', millis_until(ends))
end

-- The quotient and remainder of a * b / divisor, even where a * b is too large for a double.
-- It takes `a` seven bits at a time, which is exact while b and divisor are below 2^45.
local function scale(a, b, divisor)
  local quotient, rest = 0, a * b
  if rest >= 2 ^ 53 then
    quotient, rest = scale(floor(a / 128), b, divisor)
    rest = rest * 128 + a % 128 * b
  end
  local remainder = rest % divisor
  return quotient * 128 + (rest - remainder) / divisor, remainder
end

