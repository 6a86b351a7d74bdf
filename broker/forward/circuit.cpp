#include "broker/forward/circuit.hpp"

#include "broker/forward/circuit_client.hpp"

namespace blaster {
namespace {

// The last step of a circuit: into a domain of this node.
class MasterCircuit final : public Circuit {
 public:
  MasterCircuit(MasterDomains& master_domains, CircuitOptions options, Listener& listener)
      : master_domains_{master_domains}, options_{options}, listener_{listener} {}

  void write(Slice writes, bool awaited) override {
    if (broken_) return;
    const auto& envelope = writes.envelope;
    auto domain = master_domains_.open(envelope->domain, envelope->partition);
    // With nobody waiting to be told, a lack of space is better waited out than refused.
    if (!domain && !awaited) return interrupt(domain.error().message);
    if (!domain) {
      has_refused_ = true;
      return listener_.confirmed(writes.write_id.number, writes.count, {domain.error()},
                                 std::make_shared<CommitInfo>());
    }
    if (has_refused_) return interrupt(std::string{kBrokenByRefusal});
    if (!envelope_ && is_reused(writes.write_id, (*domain)->marks())) {
      return interrupt(std::string{kBrokenByReuse});
    }
    if (envelope != envelope_) land(envelope, (*domain)->log().log());

    while (!writes.empty()) {
      const auto full =
          !awaited && envelope->persistent ? master_domains_.journal().check_free_space() : Fault{};
      if (full) return interrupt(full->message);
      auto accepted = (*domain)->write(writes);
      const auto count = accepted.count;
      confirm(writes.write_id, std::move(accepted), awaited);
      writes.drop(count);
    }
  }

  void forget_before(std::uint64_t number) override {
    if (!envelope_) return;
    if (auto domain = master_domains_.open(envelope_->domain, envelope_->partition)) {
      (*domain)->marks().forget_before({options_.stream, number});
    }
  }

  std::size_t room() const override { return BlockBuilder::kFullCount * kMiB; }

 private:
  bool is_reused(const WriteId& first, const HighWaterMarks& marks) const {
    return marks.has_seen(first) && marks.highest(first.stream) > options_.sent_before;
  }

  void confirm(const WriteId& first, Accepted accepted, bool awaited) {
    auto& job = accepted.result.job;
    // The entry node works out the usual id by itself.
    if (!job.empty() && job == forwarded_job_id(first, envelope_->partition)) job.clear();
    auto& journal = master_domains_.journal();
    const bool at_once = accepted.settled && !(awaited && journal.disk().shared());
    auto tell = [this, first, accepted = std::move(accepted), commit_info = commit_info_] {
      listener_.confirmed(first.number, accepted.count, accepted.result, commit_info);
    };
    at_once ? tell() : journal.after_commit(lifetime_.guard(std::move(tell)));
  }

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
  CircuitOptions options_;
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
    return std::make_unique<MasterCircuit>(*master_domains, options, listener);
  }
  return upstream.link() == nullptr
             ? nullptr
             : upstream.link()->service<CircuitClient>().open(options, listener);
}

}  // namespace blaster
