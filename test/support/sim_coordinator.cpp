#include "test/support/sim_coordinator.hpp"

#include <utility>

namespace blaster::test {
namespace {

constexpr Millis kCoordinatorLatency{4};
constexpr Millis kCoordinatorTimeout{1000};
constexpr Millis kLatestRequest{4000};

enum class Mishap { lost, unanswered, late, slow_answer, none };

}  // namespace

SimCoordinator::Client::Client(SimCoordinator& server, Loop& loop)
    : server_{server}, loop_{loop}, timer_{loop, [this] { deliver(); }} {}

void SimCoordinator::Client::read(const std::string& group, Answer answer) {
  call([&server = server_, group] { return server.get(group); }, std::move(answer), false);
}

void SimCoordinator::Client::swap(const std::string& group, std::int64_t expected,
                                  std::string value, Answer answer) {
  if (server_.full) {
    return answer_at(loop_.now() + kCoordinatorLatency, answer,
                     Error{Code::unavailable, "database space exceeded"});
  }
  call(
      [&server = server_, group, expected, value = std::move(value)] {
        if (server.get(group).revision == expected) server.put(group, value);
        return server.get(group);
      },
      std::move(answer), expected != kNoRevision && std::exchange(cut_off_at_swap, false));
}

void SimCoordinator::Client::call(std::function<Versioned()> request, Answer answer,
                                  bool last_call) {
  auto& random = server_.random_;
  auto mishap = Mishap::none;
  if (static_cast<int>(random() % 100) < server_.fault_percent) {
    mishap = static_cast<Mishap>(random() % static_cast<unsigned>(Mishap::none));
  }
  if (last_call) mishap = Mishap::unanswered;
  if (server_.down || cut_off) mishap = Mishap::lost;
  cut_off = cut_off || last_call;

  const bool answered = mishap == Mishap::none || mishap == Mishap::slow_answer;
  if (!answered) {
    answer_at(loop_.now() + server_.up_to(kCoordinatorTimeout), answer,
              Error{Code::unavailable, "no answer"});
  }
  if (mishap == Mishap::lost) return;

  const auto there = server_.up_to(mishap == Mishap::late ? kLatestRequest : kCoordinatorLatency);
  const auto back =
      server_.up_to(mishap == Mishap::slow_answer ? kCoordinatorTimeout : kCoordinatorLatency);
  auto reply = lifetime_.guard(
      [this, answer = std::move(answer), back](Instant now, const Versioned& record) {
        answer_at(now + back, answer, record);
      });
  server_.requests_.emplace(loop_.now() + there,
                            [request = std::move(request), reply, answered](Instant now) mutable {
                              const auto record = request();
                              if (answered) reply(now, record);
                            });
}

void SimCoordinator::Client::answer_at(Instant when, const Answer& answer,
                                       const Result<Versioned>& result) {
  answers_.emplace(when, [answer, result] { answer(result); });
  timer_.by(when);
}

void SimCoordinator::Client::deliver() {
  while (!answers_.empty() && answers_.begin()->first <= loop_.now()) {
    answers_.extract(answers_.begin()).mapped()();
  }
  if (!answers_.empty()) timer_.by(answers_.begin()->first);
}

void SimCoordinator::run(Instant now) {
  while (!requests_.empty() && requests_.begin()->first <= now) {
    requests_.extract(requests_.begin()).mapped()(now);
  }
}

std::optional<Instant> SimCoordinator::next() const {
  if (requests_.empty()) return std::nullopt;
  return requests_.begin()->first;
}

Versioned SimCoordinator::get(const std::string& group) const {
  const auto found = records_.find(group);
  return found == records_.end() ? Versioned{} : found->second;
}

void SimCoordinator::put(const std::string& group, std::string value) {
  records_[group] = {std::move(value), ++revision_};
}

Duration SimCoordinator::up_to(Duration limit) {
  return Duration{1 + random_() % static_cast<std::uint64_t>(limit.count())};
}

}  // namespace blaster::test
