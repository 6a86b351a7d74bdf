#include "broker/cluster/forward/circuit.hpp"

#include "broker/cluster/link/uplink.hpp"
#include "broker/cluster/ways.hpp"

namespace blaster {
namespace {

// The last step of a circuit: into a domain of this node.
class MasterCircuit final : public Circuit {
 public:
  MasterCircuit(Mastery& mastery, std::uint64_t stream, Listener& listener)
      : mastery_{mastery}, stream_{stream}, listener_{listener} {}

  void write(const std::shared_ptr<Message>& message, bool awaited) override {
    if (broken_) return;
    const auto envelope = message->envelope;
    const auto origin = message->origin;
    auto domain = mastery_.open(envelope->domain, envelope->partition);
    auto& journal = mastery_.journal();
    // With nobody waiting to be told, a lack of room is better waited out than refused.
    if (!domain && !awaited) return interrupt(domain.error().message);
    if (!domain) {
      has_refused_ = true;
      return listener_.confirmed(origin.number, {domain.error()}, std::make_shared<Landing>());
    }
    if (has_refused_) return interrupt(std::string{kBrokenByRefusal});
    if (const auto full = !awaited && envelope->persistent ? journal.room() : Fault{}) {
      return interrupt(full->message);
    }

    if (envelope != envelope_) land(envelope, (*domain)->log().log());
    auto [outcome, settled] = (*domain)->write(message);
    // The entry node works out the usual id by itself.
    if (envelope->op != Op::enqueue ||
        outcome.job == forwarded_job_id(origin, envelope->partition)) {
      outcome.job.clear();
    }
    if (settled && !(awaited && journal.disk().shared())) {
      return listener_.confirmed(origin.number, outcome, landing_);
    }
    journal.after_commit(
        lifetime_.guard([this, number = origin.number, outcome = std::move(outcome),
                         landing = landing_] { listener_.confirmed(number, outcome, landing); }));
  }

  LandingPtr settle(const Message& like, const Burst& burst) override {
    if (broken_ || has_refused_) return nullptr;
    auto domain = mastery_.open(like.envelope->domain, like.envelope->partition);
    return domain && (*domain)->write(like, burst) ? landing_ : nullptr;
  }

  void forget_before(std::uint64_t number) override {
    if (!envelope_) return;
    if (auto domain = mastery_.open(envelope_->domain, envelope_->partition)) {
      (*domain)->marks().forget_before({stream_, number});
    }
  }

  bool congested() const override { return false; }

 private:
  void interrupt(const std::string& reason) {
    broken_ = true;
    listener_.broken(reason);
  }

  void land(const EnvelopePtr& envelope, const std::string& log) {
    envelope_ = envelope;
    if (landing_ && landing_->log == log && landing_->route == envelope->route) return;
    landing_ = std::make_shared<const Landing>(Landing{log, envelope->route});
  }

  Mastery& mastery_;
  std::uint64_t stream_;
  Listener& listener_;
  EnvelopePtr envelope_;
  LandingPtr landing_;
  bool broken_ = false;
  bool has_refused_ = false;
  Lifetime lifetime_;
};

}  // namespace

std::unique_ptr<Circuit> open_circuit(Way& way, CircuitTerms terms, Circuit::Listener& listener) {
  if (auto* mastery = way.mastery()) {
    return std::make_unique<MasterCircuit>(*mastery, terms.stream, listener);
  }
  return way.link() == nullptr ? nullptr : way.link()->uplink().open_circuit(terms, listener);
}

}  // namespace blaster
