// The commands that carry payloads: pub, send and enqueue.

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
  ~ProgressBar() {
    if (drawn_) std::fputs("\r\x1b[K", stderr);
  }

  void show(std::int64_t lines, std::optional<double> share) {
    const auto now = std::chrono::steady_clock::now();
    if (!wanted_ || now < due_) return;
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
    if (padded_) {
      tell("spaces at the end of a line are kept in its payload; see line " +
           std::to_string(*padded_));
    }
    if (queued_ > 0) tell(std::to_string(queued_) + " queued: " + kQueuedNotice);
    const auto taken =
        std::to_string(taken_) + (taken_ == 1 ? " line was" : " lines were") + " taken";
    if (const auto& fault = refusal_ ? refusal_ : unreadable_) {
      const auto last = ", the last being line " + std::to_string(last_taken_);
      throw client::Failure{
          {fault->code, fault->message + (taken_ > 0 ? " (" + taken + last + ')' : "")}};
    }
    tell(taken);
  }

 private:
  void send_all() {
    Lines lines{*invocation_.lines, node_.max_payload_bytes()};
    ProgressBar bar;
    while (!refusal_) {
      auto request = invocation_.request;
      request.data = lines.next();
      if (!request.data) return;
      if (request.data->ends_with(' ') && !padded_) padded_ = lines.number();
      if (!request.dedupe.empty()) request.dedupe += ':' + std::to_string(lines.number());
      in_flight_.emplace_back(lines.number(), node_.start(std::move(request)));
      while (!in_flight_.empty() && (in_flight_.size() >= kLinesInFlight || oldest_is_answered())) {
        settle_oldest();
      }
      bar.show(taken_, lines.share_read());
    }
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
  std::optional<std::int64_t> padded_;  // The first line that ends with a space.
  Fault refusal_;
  Fault unreadable_;
};

}  // namespace

Exit run_write(Invocation& invocation) {
  auto& request = invocation.request;
  if (invocation.lines && request.data) usage_error("give DATA or --lines, not both");
  client::Client node{log_in(invocation)};
  if (invocation.lines) {
    Load{invocation, node}.run();
    return Exit::ok;
  }
  if (!request.data) request.data = read_payload(node.max_payload_bytes());
  const auto reply = node.call(std::move(request));
  print_reply(invocation, reply);
  if (reply.state == "queued") tell(kQueuedNotice);
  return Exit::ok;
}

}  // namespace blaster::cli
