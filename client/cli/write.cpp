// The commands that carry payloads: pub, send, enqueue and request.

#include <unistd.h>

#include <array>
#include <deque>
#include <iostream>

#include "client/cli/actions.hpp"
#include "client/cli/lines.hpp"
#include "client/cli/output.hpp"
#include "client/client.hpp"

namespace blaster::cli {
namespace {

constexpr std::size_t kLinesInFlight = 1000;
constexpr std::int64_t kLinesPerFlush = 100'000;
constexpr const char* kQueuedNotice =
    "the master is out of reach; the node has it on disk and will forward it";

std::string read_payload(std::size_t max_bytes) {
  if (isatty(STDIN_FILENO) != 0) tell("type the payload, then Ctrl-D");
  std::string payload;
  std::array<char, 65536> block{};
  while (std::cin.read(block.data(), block.size()).gcount() > 0) {
    payload.append(block.data(), std::cin.gcount());
    if (payload.size() <= max_bytes) continue;
    throw client::Failure{
        {Code::too_large, "standard input is longer than the node's limits/messageBytes, " +
                              std::to_string(max_bytes) + "; send less, or use --lines -"}};
  }
  if (std::cin.bad()) throw std::runtime_error{"cannot read standard input"};
  return payload;
}

// Shows only on a terminal, and only when a load takes a moment.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void clear() {
    if (std::exchange(drawn_, false)) std::fputs("\r\x1b[K", stderr);
  }

  void show(std::int64_t lines, std::optional<double> share) {
    if (!wanted_) return;
    const auto now = std::chrono::steady_clock::now();
    if (now < due_) return;
    due_ = now + kPeriod;
    drawn_ = true;
    std::string bar;
    if (share) {
      bar.assign(static_cast<std::size_t>(*share * kWidth), '#').resize(kWidth, '.');
      bar = '[' + bar + "] " + std::to_string(static_cast<int>(*share * 100)) + "%  ";
    }
    std::fprintf(stderr, "\r%s%s lines\x1b[K", bar.c_str(), std::to_string(lines).c_str());
  }

 private:
  static constexpr int kWidth = 40;
  static constexpr client::Millis kPeriod{100};
  bool wanted_ = isatty(STDERR_FILENO) != 0;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point due_ = std::chrono::steady_clock::now() + kPeriod;
};

// Calls `send` with the number of each line, once that is in `line`, for as long as it returns
// true.
void for_each_line(const Invocation& invocation, client::Client& node, std::string& line,
                   const auto& send) {
  Lines lines{*invocation.lines, node.max_payload_bytes()};
  ProgressBar bar;
  bool warned = false;
  for (std::int64_t count = 1; lines.next(line); ++count) {
    if (line.ends_with(' ') && !std::exchange(warned, true)) {
      bar.clear();
      tell("spaces at the end of a line are kept in its payload; see line " +
           std::to_string(lines.number()));
    }
    if (!send(lines.number())) return;
    bar.show(count, lines.share_read());
  }
}

std::string lines_were(std::int64_t count) {
  return std::to_string(count) + (count == 1 ? " line was" : " lines were");
}

// Sends lines without waiting for each answer. It stops at the first failure, but what was in
// flight by then may have been taken, so it counts every answer.
class Load {
 public:
  Load(const Invocation& invocation, client::Client& node) : invocation_{invocation}, node_{node} {}

  void run() {
    try {
      send_all();
    } catch (const client::Failure& failure) {
      unreadable_ = {failure.code(), failure.what()};
    }
    while (!in_flight_.empty()) settle_oldest();
    if (queued_ > 0) tell(std::to_string(queued_) + " queued: " + kQueuedNotice);
    const auto taken = lines_were(taken_) + " taken";
    if (const auto& fault = refusal_ ? refusal_ : unreadable_) {
      const auto last = ", the last being line " + std::to_string(last_taken_);
      throw client::Failure{
          {fault->code, fault->message + (taken_ > 0 ? " (" + taken + last + ')' : "")}};
    }
    tell(taken);
  }

 private:
  void send_all() {
    std::string line;
    for_each_line(invocation_, node_, line, [&](std::int64_t number) {
      auto request = invocation_.request;
      request.data = line;
      if (!request.dedupe.empty()) request.dedupe += ':' + std::to_string(number);
      in_flight_.emplace_back(number, node_.start(std::move(request)));
      while (!in_flight_.empty() && (in_flight_.size() >= kLinesInFlight || oldest_is_answered())) {
        settle_oldest();
      }
      return !refusal_;
    });
  }

  bool oldest_is_answered() const {
    return in_flight_.front().second.wait_for(client::Millis{}) == std::future_status::ready;
  }

  void settle_oldest() {
    auto [line, answer] = std::move(in_flight_.front());
    in_flight_.pop_front();
    try {
      const auto reply = answer.get();
      if (invocation_.json) print_json(reply);
      if (reply.state == "queued") ++queued_;
      ++taken_;
      last_taken_ = line;
    } catch (const client::Failure& failure) {
      if (refusal_) return;
      refusal_ = {failure.code(), "line " + std::to_string(line) + ": " + failure.what()};
    }
  }

  const Invocation& invocation_;
  client::Client& node_;
  std::deque<std::pair<std::int64_t, std::future<Reply>>> in_flight_;  // With the line's number.
  std::int64_t taken_ = 0;
  std::int64_t last_taken_ = 0;
  std::int64_t queued_ = 0;
  Fault refusal_;
  Fault unreadable_;
};

client::UnconfirmedPublish unconfirmed(const Request& request) {
  return {.domain = request.domain,
          .topic = request.topic,
          .data = request.data.value_or(""),
          .content_type = request.content_type,
          .headers = request.headers,
          .meta = request.meta,
          .retain = request.retain.value_or(true),
          .ttl = request.ttl ? client::Duration{*request.ttl} : std::nullopt,
          .priority = request.priority,
          .latest = request.latest};
}

// It flushes now and then, so that a load that is being refused does not run to its end.
void load_unconfirmed(const Invocation& invocation, client::Client& node) {
  auto publish = unconfirmed(invocation.request);
  std::int64_t sent = 0;
  for_each_line(invocation, node, publish.data, [&](std::int64_t /*number*/) {
    node.publish_unconfirmed(publish);
    if (++sent % kLinesPerFlush == 1) node.flush();
    return true;
  });
  node.flush();
  tell(lines_were(sent) + " sent");
}

void write_one(const Invocation& invocation, client::Client& node) {
  auto request = invocation.request;
  if (!request.data) request.data = read_payload(node.max_payload_bytes());
  if (invocation.unconfirmed) {
    node.publish_unconfirmed(unconfirmed(request));
    return node.flush();
  }
  const auto reply = node.call(std::move(request));
  print_reply(invocation, reply);
  if (reply.state == "queued") tell(kQueuedNotice);
}

}  // namespace

Exit run_write(Invocation& invocation) {
  auto& request = invocation.request;
  if (invocation.lines && request.data) usage_error("give DATA or --lines, not both");
  if (invocation.unconfirmed && !request.dedupe.empty()) {
    usage_error("--unconfirmed sends nothing twice, so it takes no --dedupe; drop one of them");
  }
  if (invocation.unconfirmed && request.ephemeral) {
    usage_error("an ephemeral value needs its confirmation; drop --unconfirmed or --ephemeral");
  }
  client::Client node{log_in(invocation)};
  if (invocation.lines) {
    invocation.unconfirmed ? load_unconfirmed(invocation, node) : Load{invocation, node}.run();
  } else {
    write_one(invocation, node);
  }
  if (request.ephemeral) wait_for_signal();
  return Exit::ok;
}

}  // namespace blaster::cli
