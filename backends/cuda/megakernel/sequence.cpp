#include <algorithm>

#include <tickgraph/backends/cuda/megakernel/sequence.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cuda {
namespace {

/// What memory can bring each thread block while an exchange and the small steps after it take their time.
constexpr int64_t kPrefetchBytes = 64 << 10;
constexpr int kTimestampsPerCheck = 31;

void add_new(Accesses& to, const Accesses& from) {
  for (const Access& access : from) {
    if (std::ranges::find(to, access) == to.end()) to.push_back(access);
  }
}

const char* truth(bool value) { return value ? "true" : "false"; }

}  // namespace

std::string timestamp_room_source() {
  return text("timer.flush_above(", kMegaTimestampSlots - kPhasesPerPrologue * kTimestampsPerCheck - 2,
              ");\n");
}

void Unsettled::merge(const Unsettled& other) {
  add_new(since_sync.accesses, other.since_sync.accesses);
  since_sync.uses_scratch |= other.since_sync.uses_scratch;
  add_new(reads_since_exchange, other.reads_since_exchange);
  add_new(writes_since_fence, other.writes_since_fence);
  add_new(shared_writes_since_fence, other.shared_writes_since_fence);
}

bool Sequence::may_alias(BufferId a, BufferId b) const {
  const auto apart = [](const Lifetime& x, const Lifetime& y) {
    return x.last < y.first || y.last < x.first;
  };
  const bool on_chip = layout_.on_chip.contains(a);
  if (on_chip != layout_.on_chip.contains(b)) return false;
  if (on_chip) return apart(layout_.chip_lives.at(a), layout_.chip_lives.at(b));
  return program_.buffers[a].role == BufferRole::Temporary &&
         program_.buffers[b].role == BufferRole::Temporary && apart(layout_.lives[a], layout_.lives[b]);
}

bool Sequence::clash(const Accesses& earlier, const Accesses& later) const {
  return conflict(earlier, later, std::bind_front(&Sequence::may_alias, this));
}

bool Sequence::needs_fence(const Accesses& accesses) const {
  Accesses writes = accesses;
  std::erase_if(writes, [](const Access& access) { return !access.writes; });
  // A slower thread block's copy of an earlier write must not land on top of a later one.
  return clash(unsettled.writes_since_fence, accesses) || clash(unsettled.shared_writes_since_fence, writes);
}

void Sequence::prepare(const Gathered& gathered, const Touches& touches) {
  const bool fenced = needs_fence(touches.accesses);
  if (!gathered.empty() || fenced || clash(unsettled.reads_since_exchange, touches.accesses)) {
    gather(gathered, fenced);
  } else if (clash(unsettled.since_sync.accesses, touches.accesses) ||
             (unsettled.since_sync.uses_scratch && touches.uses_scratch)) {
    sync();
  }
}

void Sequence::add(std::string statement, const Touches& touches) {
  statements_.push_back({std::move(statement)});
  add_new(unsettled.since_sync.accesses, touches.accesses);
  unsettled.since_sync.uses_scratch |= touches.uses_scratch;
  for (const Access& access : touches.accesses) {
    for (const std::optional<size_t> exchange : {last_exchange_, exchange_before_}) {
      if (exchange && access.writes) statements_[*exchange].written_after.insert(access.buffer);
    }
    if (layout_.on_chip.contains(access.buffer)) continue;
    add_new(!access.writes              ? unsettled.reads_since_exchange
            : touches.writes_everywhere ? unsettled.shared_writes_since_fence
                                        : unsettled.writes_since_fence,
            {access});
  }
}

std::string Sequence::step_start(StepId step) {
  const bool checks = ++unchecked_timestamps_ == kTimestampsPerCheck;
  if (checks) unchecked_timestamps_ = 0;
  return text(checks ? timestamp_room_source() : "", "c.step = ", operands_.step_number(step),
              ";\ntimer.start(c.step);\n");
}

void Sequence::sync() {
  statements_.push_back({"TG_SYNC();\n"});
  unsettled.since_sync = {};
  next_thread_ = 0;
}

int Sequence::take_threads(int64_t count) {
  return std::exchange(next_thread_,
                       static_cast<int>((next_thread_ + round_up<int64_t>(count, 32)) % layout_.threads));
}

void Sequence::exchange(const std::string& opening, const Message& message, bool fenced,
                        bool shares_failure) {
  exchange_before_ = std::exchange(last_exchange_, statements_.size());
  // The fence and the news of a failure travel with the tokens.
  const std::string first_token = fenced ? "0" : message.first_token;
  const int64_t most = message.most_words + (fenced ? layout_.thread_blocks : message.most_tokens);
  statements_.push_back(
      {.head = text("{\n", opening, message.post, "exchange.post_token<", truth(fenced), ">(", first_token,
                    ", ", shares_failure ? "halt" : "false", ");\n}\n"),
       .loads = message.declarations,
       .wait = text("tg_inbox<", most, "> inbox(exchange, ", first_token, ", ", message.words,
                    ");\nconst bool heard = inbox.receive<", truth(fenced),
                    ">([&](uint index, tg_destination& destination) {\n", message.locate, "});\n"),
       .tail = shares_failure ? "if (__syncthreads_or(heard)) return;\n" : "TG_SYNC();\n",
       .prefetch_bytes_left = kPrefetchBytes});
  unsettled.since_sync = {};
  unsettled.reads_since_exchange.clear();
  if (fenced) unsettled = {};
  registers_free_ = true;
  fetched_bytes_ = 0;
  operands_.fetched.clear();
  unchecked_timestamps_ = next_thread_ = 0;
}

void Sequence::gather(const Gathered& gathered, bool fenced) {
  Message message;
  int64_t owners = 0;
  const auto send = [&](bool with_fence) {
    message.first_token = text(owners);
    message.most_tokens = layout_.thread_blocks - std::exchange(owners, 0);
    exchange(message.post.empty() ? "TG_SYNC();\n" : "", message, with_fence, false);
    message = {};
  };
  for (const auto& [buffer, slices] : gathered) {
    const ProgramBuffer& info = program_.buffers[buffer];
    const size_t bytes = element_size(info.type);
    const int64_t words_in_part = slices.words_in_part(bytes);
    if (layout_.thread_blocks + message.most_words + slices.parts * words_in_part > kBoxWords) send(false);
    const std::string parts =
        text("(uint)tg_ceil_divide(", operands_.size(info.length), ", ", slices.period, ')');
    const std::string own =
        text("tg_slices<", slices.parts, ", ", slices.period * bytes / 4, ", ", slices.slice * bytes / 4,
             ">{(uint*)", operands_.address(buffer), ", ", parts, ", ", message.words, '}');
    message.post += text(own, ".post<", truth(message.post.empty()), ">(exchange);\n");
    message.locate += own + ".locate(index, destination);\n";
    message.most_words += slices.parts * words_in_part;
    message.words += text(" + ", parts, " * ", words_in_part);
    owners = std::max(owners, slices.owners());
  }
  send(fenced);
}

void Sequence::share_failure() {
  exchange("const bool halt = __syncthreads_or(c.failed);\n", {}, true, true);
}

void Sequence::merge_attention(const std::string& start, const Decode::Merged& parts,
                               const Touches& touches) {
  // A thread block's token says that it has read all that it had to, so an idle one waits for its threads
  // too.
  exchange(start,
           {.post = parts.post,
            .most_words = parts.most_words,
            .words = parts.words,
            .first_token = parts.results,
            .most_tokens = layout_.thread_blocks,
            .locate = parts.locate,
            .declarations = parts.declarations},
           false, false);
  statements_.back().tail += parts.merge;
  Touches after = touches;
  std::erase_if(after.accesses, [](const Access& access) { return !access.writes; });
  add({}, after);
}

bool Sequence::start_early(const std::string& statement) {
  if (!last_exchange_ || !std::exchange(registers_free_, false)) return false;
  statements_[*last_exchange_].loads += statement;
  return true;
}

void Sequence::fetch(BufferId constant) {
  const size_t bytes = program_.buffers[constant].constant.bytes();
  if (!last_exchange_ || operands_.fetched.contains(constant) || bytes % 16 != 0 ||
      fetched_bytes_ + bytes > layout_.fetched_room)
    return;
  const size_t offset = layout_.fetched_offset + std::exchange(fetched_bytes_, fetched_bytes_ + bytes);
  const std::string address = operands_.device_address(constant);
  Statement& exchange = statements_[*last_exchange_];
  exchange.loads += text("const tg_fetch<", bytes, "> fetched", offset, '(', address, ");\n");
  exchange.puts += text("fetched", offset, ".put(chip + ", offset, ");\n");
  operands_.fetched[constant] = offset;
  prefetch([&](int64_t&) {
    return text("if (TG_BLOCK == TG_GRID - 1) tg_prefetch(", address, ", ", bytes, ");\n");
  });
}

void Sequence::prefetch(const std::function<std::string(int64_t&)>& source) {
  if (!exchange_before_) return;
  Statement& exchange = statements_[*exchange_before_];
  exchange.prefetches += source(exchange.prefetch_bytes_left);
}

bool Sequence::was_written_lately(BufferId buffer) const {
  const std::optional<size_t> exchange = exchange_before_ ? exchange_before_ : last_exchange_;
  return exchange && statements_[*exchange].written_after.contains(buffer);
}

void Sequence::seal() {
  last_exchange_ = exchange_before_ = std::nullopt;
  operands_.fetched.clear();
}

std::vector<std::string> Sequence::take_phases() {
  seal();
  std::vector<std::string> phases{""};
  for (const Statement& each : std::exchange(statements_, {})) {
    phases.back() += each.head;
    // Finding the next phase takes time, which an exchange has once it is posted.
    if (!each.wait.empty())
      phases.push_back(
          text("{\n", each.prefetches.empty() ? "" : text("if (tg_prefetches()) {\n", each.prefetches, "}\n"),
               each.loads, each.wait, each.puts, each.tail, "}\n"));
  }
  for (std::string& phase : phases) phase.insert(0, "tg_weight_batch batch;\ntg_span span;\n");
  return phases;
}

}  // namespace tickgraph::cuda
