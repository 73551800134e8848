-- One replica's call: it states its spend, asks for its claims, and learns the others' spend.
-- The arguments and the reply are laid out in protocol.rs.

local GRACE, MINUTE, DAY = 2000, 60000, 86400000
local STANDS, THROTTLE, CONVERSATION, BUDGET, NOT_SAMPLED = 0, 1, 2, 3, 4
local ROW = '>ddd'

local place = 0
local function text()
  place = place + 1
  return ARGV[place]
end
local function number() return tonumber(text()) end
local function whole(value) return string.format('%.0f', value) end

local prefix, replica, known_epoch, rounds_seen = text(), text(), number(), number()
local day, grants_from, grants_until = number(), number(), number()
local chosen_ttl, skipped_ttl, conversation_ttl = text(), text(), text()
local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)

-- An epoch begins when the server is found empty, or behind what a replica has seen of it.
local state = redis.call('HMGET', KEYS[1], 'epoch', 'rounds')
local epoch = tonumber(state[1])
if not epoch or (epoch == known_epoch and tonumber(state[2]) < rounds_seen) then
  epoch = micros
  redis.call('HSET', KEYS[1], 'epoch', whole(epoch), 'rounds', 0)
end
redis.call('PEXPIRE', KEYS[1], 2 * DAY)
if epoch ~= known_epoch then
  return {epoch, 0, now, {}, {}}
end
local rounds = redis.call('HINCRBY', KEYS[1], 'rounds', 1)

local function spend_key(scope) return prefix .. 'spend:' .. day .. ':' .. scope end
local function slots_key(scope) return prefix .. 'slots:' .. scope end

local function take_slot(scope, at, record)
  redis.call('ZADD', slots_key(scope), at, record)
  redis.call('PEXPIRE', slots_key(scope), 2 * MINUTE)
end

-- In a new epoch a replica restores every row that it knew, so even a stopped replica's spend comes back.
for _ = 1, number() do
  local key, owner, row = spend_key(text()), text(), text()
  local stored = redis.call('HGET', key, owner)
  if not stored or struct.unpack(ROW, stored) < struct.unpack(ROW, row) then
    redis.call('HSET', key, owner, row)
    redis.call('PEXPIRE', key, 2 * DAY)
  end
end
for _ = 1, number() do
  take_slot(text(), text(), text())
end

local scopes = {}
for index = 1, number() do
  local scope = {name = text(), throttle = number(), budget = number(), own_spent = number(), own_reserved = number()}
  scope.tail, scope.pace, scope.others, scope.spent, scope.reserved = text(), text(), {}, 0, 0
  local rows = redis.call('HGETALL', spend_key(scope.name))
  for at = 1, #rows, 2 do
    local _, spent, reserved = struct.unpack(ROW, rows[at + 1])
    if rows[at] == replica then
      scope.own_spent = math.max(scope.own_spent, spent)
    else
      scope.spent, scope.reserved = scope.spent + spent, scope.reserved + reserved
      table.insert(scope.others, rows[at])
      table.insert(scope.others, rows[at + 1])
    end
  end
  scope.spent, scope.reserved = scope.spent + scope.own_spent, scope.reserved + scope.own_reserved
  if scope.throttle > 0 then
    redis.call('ZREMRANGEBYSCORE', slots_key(scope.name), '-inf', '(' .. whole(now - MINUTE))
    scope.slots = redis.call('ZCARD', slots_key(scope.name))
  end
  scopes[index] = scope
end
local overall = scopes[1]

local function refusal(code, scope, limit)
  return struct.pack('>BBddd', code, scope == overall and 0 or 1, limit, scope.spent, scope.reserved)
end

local function throttle_refusal(within)
  for _, scope in ipairs(within) do
    if scope.throttle > 0 and scope.slots >= scope.throttle then return refusal(THROTTLE, scope, scope.throttle) end
  end
end

local function budget_refusal(within, needed)
  for _, scope in ipairs(within) do
    if scope.budget >= 0 and (scope.spent >= scope.budget or scope.spent + scope.reserved + needed > scope.budget) then
      return refusal(BUDGET, scope, scope.budget), scope
    end
  end
end

local function ask_limits(record, within, needed, needs_slot, conversation)
  local admitted = conversation and redis.call('GET', conversation)
  if admitted then
    redis.call('PEXPIRE', conversation, conversation_ttl)
    needs_slot = false
  end
  if admitted == '0' then return string.char(CONVERSATION) end
  local throttled = needs_slot and throttle_refusal(within)
  if conversation and not admitted then redis.call('SET', conversation, throttled and 0 or 1, 'PX', conversation_ttl) end
  if throttled then return throttled end

  local over, refusing = budget_refusal(within, needed)
  for _, scope in ipairs(within) do
    -- An app that is past its own budget must not use up the slots of the others.
    if needs_slot and scope.throttle > 0 and not (scope == overall and over and refusing ~= overall) then
      take_slot(scope.name, whole(now), record)
      scope.slots = scope.slots + 1
    end
    if not over then
      scope.reserved, scope.own_reserved = scope.reserved + needed, scope.own_reserved + needed
    end
  end
  return over or string.char(STANDS)
end

-- Nothing is granted until every replica has had time to restore its spend, nor for another day than ours.
local answers = {}
local is_open = math.abs(now - epoch / 1000) >= GRACE and grants_from <= now and now < grants_until
for index = 1, is_open and number() or 0 do
  local record, claim = text(), text()
  local key = prefix .. 'record:' .. record
  local earlier = redis.call('GET', key)
  if earlier and earlier:sub(1, #replica) ~= replica then
    answers[index] = earlier
  else
    local sampled, needs_slot, in_conversation, app, needed, conversation, memo_at = struct.unpack('>BBBHdc8', claim)
    -- Its own earlier claim is one whose answer was lost. That took its slot, but the money has been restated since.
    local code = earlier and earlier:byte(#replica + 1)
    needs_slot = needs_slot == 1 and code ~= STANDS and code ~= BUDGET
    conversation = in_conversation == 1 and prefix .. 'conversation:' .. conversation
    local outcome = string.char(NOT_SAMPLED)
    if sampled == 1 then
      outcome = ask_limits(record, app > 0 and {scopes[app + 1], overall} or {overall}, needed, needs_slot, conversation)
    end
    answers[index] = replica .. outcome
    redis.call('SET', key, answers[index] .. claim:sub(memo_at), 'PX', outcome:byte() == STANDS and chosen_ttl or skipped_ttl)
  end
end

local figures = {}
for index, scope in ipairs(scopes) do
  local key, pace_key = spend_key(scope.name), prefix .. 'pace:' .. scope.name
  redis.call('HSET', key, replica, struct.pack(ROW, now, scope.own_spent, scope.own_reserved) .. scope.tail)
  redis.call('PEXPIRE', key, 2 * DAY)
  -- The first proposal of each second is the factor of the whole fleet.
  redis.call('SET', pace_key, scope.pace, 'NX', 'PX', 1000)
  figures[index] = {redis.call('GET', pace_key) or scope.pace, scope.others}
end
return {epoch, rounds, now, figures, answers}
