#include "broker/forward/circuit.hpp"

#include "broker/forward/uplink.hpp"
#include "broker/routing/upstreams.hpp"

namespace blaster {
namespace {

// The last step of a circuit: into a domain of this node.
class MasterCircuit final : public Circuit {
 public:
  MasterCircuit(MasterDomains& master_domains, std::uint64_t stream, Listener& listener)
      : master_domains_{master_domains}, stream_{stream}, listener_{listener} {}

  void write(const std::shared_ptr<Message>& message, bool awaited) override {
    if (broken_) return;
    const auto envelope = message->envelope;
    const auto write_id = message->write_id;
    auto domain = master_domains_.open(envelope->domain, envelope->partition);
    auto& journal = master_domains_.journal();
    // With nobody waiting to be told, a lack of room is better waited out than refused.
    if (!domain && !awaited) return interrupt(domain.error().message);
    if (!domain) {
      has_refused_ = true;
      return listener_.confirmed(write_id.number, {domain.error()}, std::make_shared<CommitInfo>());
    }
    if (has_refused_) return interrupt(std::string{kBrokenByRefusal});
    if (const auto full = !awaited && envelope->persistent ? journal.room() : Fault{}) {
      return interrupt(full->message);
    }

    if (envelope != envelope_) land(envelope, (*domain)->log().log());
    auto [outcome, settled] = (*domain)->write(message);
    // The entry node works out the usual id by itself.
    if (envelope->op != Op::enqueue ||
        outcome.job == forwarded_job_id(write_id, envelope->partition)) {
      outcome.job.clear();
    }
    if (settled && !(awaited && journal.disk().shared())) {
      return listener_.confirmed(write_id.number, outcome, commit_info_);
    }
    journal.after_commit(lifetime_.guard(
        [this, number = write_id.number, outcome = std::move(outcome), commit_info = commit_info_] {
          listener_.confirmed(number, outcome, commit_info);
        }));
  }

  CommitInfoPtr settle(const Message& like, const Burst& burst) override {
    if (broken_ || has_refused_) return nullptr;
    auto domain = master_domains_.open(like.envelope->domain, like.envelope->partition);
    return domain && (*domain)->write(like, burst) ? commit_info_ : nullptr;
  }

  void forget_before(std::uint64_t number) override {
    if (!envelope_) return;
    if (auto domain = master_domains_.open(envelope_->domain, envelope_->partition)) {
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
    if (commit_info_ && commit_info_->log == log && commit_info_->route == envelope->route) return;
    commit_info_ = std::make_shared<const CommitInfo>(CommitInfo{log, envelope->route});
  }

  MasterDomains& master_domains_;
  std::uint64_t stream_;
  Listener& listener_;
  EnvelopePtr envelope_;
  CommitInfoPtr commit_info_;
  bool broken_ = false;
  bool has_refused_ = false;
  Lifetime lifetime_;
};

}  // namespace

std::unique_ptr<Circuit> open_circuit(Upstream& upstream, CircuitOptions options,
                                      Circuit::Listener& listener) {
  if (auto* master_domains = upstream.master_domains()) {
    return std::make_unique<MasterCircuit>(*master_domains, options.stream, listener);
  }
  return upstream.link() == nullptr ? nullptr
                                    : upstream.link()->uplink().open_circuit(options, listener);
}

}  // namespace blaster
