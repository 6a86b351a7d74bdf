#include "client/detail/lease_renewer.hpp"

#include "client/convert.hpp"

namespace blaster::client::detail {

LeaseRenewer::LeaseRenewer(Engine& engine, std::string receipt, Millis term)
    : engine_{engine},
      weak_engine_{engine.weak_from_this()},
      receipt_{std::move(receipt)},
      term_{term} {}

void LeaseRenewer::acquire(const std::shared_ptr<Engine>& engine, Request request,
                           Granted granted) {
  const auto term = term_of(request);
  request.lease = request.lease.value_or(term.count());
  request.max.reset();
  engine->post([&self = *engine, request = std::move(request), granted = std::move(granted), term] {
    self.call_once(request, [&self, granted, term, asked = self.reactor().now()](Reply& reply) {
      const bool has_job = reply.jobs && !reply.jobs->empty();
      const auto& receipt = has_job ? reply.jobs->front().receipt : reply.receipt;
      if (!receipt) return granted(reply, nullptr);
      const auto renewer = std::make_shared<LeaseRenewer>(self, *receipt, term);
      const bool is_late = has_job && self.reactor().now() > asked + term / 3;
      is_late ? renewer->grant_afresh(asked, std::move(reply), granted)
              : renewer->grant(asked, reply, granted);
    });
  });
}

void LeaseRenewer::grant(Instant asked, Reply& reply, const Granted& granted) {
  confirm(asked);
  if (!engine_.online()) disconnected();
  engine_.attach(shared_from_this());  // This stops it if the client has been closed.
  granted(reply, shared_from_this());
}

// The node keeps a job leased while it is on its way, but only an `extend` shows that it has.
void LeaseRenewer::grant_afresh(Instant pulled, Reply&& reply, const Granted& granted) {
  engine_.call_once(
      request_of(Extend{receipt_, term_}),
      [this, alive = shared_from_this(), pulled, asked = engine_.reactor().now(),
       job = std::make_shared<Reply>(std::move(reply)), granted](const Reply& answer) {
        if (!answer.error) return grant(asked, *job, granted);
        if (is_transient(answer.error->code)) return grant(pulled, *job, granted);
        job->jobs->clear();  // It may be another's.
        job->retry_in = 0;
        granted(*job, nullptr);
      });
}

bool LeaseRenewer::lost() {
  const auto engine = weak_engine_.lock();
  if (!engine || engine->reactor().now() >= expires_.load()) lost_ = true;
  return lost_;
}

void LeaseRenewer::release() {
  const auto engine = weak_engine_.lock();
  if (engine) engine->post([self = shared_from_this()] { self->stop(); });
}

void LeaseRenewer::disconnected() {
  expires_ = std::min(expires_.load(), engine_.reactor().now() + engine_.sure_linger());
}

void LeaseRenewer::abandoned(const Error& /*reason*/) { stop(); }

void LeaseRenewer::confirm(Instant asked) {
  lost();  // A lapse counts even if nobody asked during it.
  expires_ = asked + term_;
  extend_at(asked + term_ / 3);
  hurry_for_progress();
}

void LeaseRenewer::extend_at(Instant due) {
  due_ = due;
  const auto delay = std::chrono::ceil<Millis>(due - engine_.reactor().now());
  timer_ = engine_.reactor().after(delay, [this] { extend(); });
}

void LeaseRenewer::report(Scalar progress) {
  std::unique_lock lock{mutex_};
  if (std::exchange(progress_, std::move(progress))) return;
  lock.unlock();
  const auto engine = weak_engine_.lock();
  if (engine) engine->post([self = shared_from_this()] { self->hurry_for_progress(); });
}

void LeaseRenewer::hurry_for_progress() {
  constexpr Millis kProgressPause{250};
  const std::lock_guard lock{mutex_};
  if (progress_ && timer_) extend_at(std::min(due_, asked_ + kProgressPause));
}

// Goes on after a loss, since the node may still honour the receipt and so spare a second run.
void LeaseRenewer::extend() {
  timer_.reset();
  asked_ = engine_.reactor().now();
  std::unique_lock lock{mutex_};
  const auto progress = std::exchange(progress_, {});
  lock.unlock();
  engine_.call_once(
      request_of(Extend{receipt_, term_, progress}),
      [this, alive = shared_from_this(), asked = asked_, progress](const Reply& reply) {
        if (stopped_) return;
        reply.error ? on_refusal(*reply.error, progress) : confirm(asked);
      });
}

void LeaseRenewer::on_refusal(const Error& error, const std::optional<Scalar>& progress) {
  if (!is_transient(error.code)) {
    refused_ = true;
    return stop();
  }
  extend_at(engine_.reactor().now() + std::min(term_ / 10 + Millis{1}, kClaimPause));
  const std::lock_guard lock{mutex_};
  if (!progress_) progress_ = progress;
}

void LeaseRenewer::stop() {
  stopped_ = true;
  lost_ = true;
  timer_.reset();
  engine_.detach(shared_from_this());
}

}  // namespace blaster::client::detail
