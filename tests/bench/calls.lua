-- wrk script: send tools/call with a fresh id each time, and count only replies that are right.
-- Arguments: a file of NUL-separated raw requests, the id that stands in them, the first id to
-- send (of as many digits), and a file with the text that every result must hold.

local threads = {}
local heads, tails, pending = {}, {}, {}
local next_id, expected

local function read(path)
  local file = assert(io.open(path, "rb"))
  local content = file:read("*a")
  file:close()
  return content
end

function setup(thread)
  threads[#threads + 1] = thread
end

function init(args)
  for raw in read(args[1]):gmatch("%Z+") do
    local first, last = raw:find(args[2], 1, true)
    heads[#heads + 1], tails[#tails + 1] = raw:sub(1, first - 1), raw:sub(last + 1)
  end
  next_id, expected = tonumber(args[3]), '"' .. read(args[4]) .. '"'
  right, wrong, example = 0, 0, ""
end

function request()
  next_id = next_id + 1
  pending[next_id] = true
  local turn = next_id % #heads + 1
  return heads[turn] .. string.format("%d", next_id) .. tails[turn]
end

function response(status, _, body)
  local id = tonumber(body:match('"id":%s*(%d+)') or 0)
  if status == 200 and pending[id] and body:find(expected, 1, true) and not body:find('"isError":true', 1, true) then
    pending[id] = nil
    right = right + 1
  else
    wrong = wrong + 1
    example = status .. " " .. body:sub(1, 400)
  end
end

function done(summary)
  local thread, errors = threads[1], summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  io.write(string.format("\nOUTCOME %d %d %d %d\n", thread:get("right"), thread:get("wrong"), broken, summary.duration))
  io.write(thread:get("example"))
end
