#include "broker/forward/circuit.hpp"

#include <charconv>

#include "broker/forward/circuit_client.hpp"

namespace blaster {
namespace {

constexpr std::string_view kQuestion = "the master asks about its last write, ";

std::string bytes_of(const Fingerprint& write) { return numbered("", write.packed()).substr(2); }

// The last step of a circuit: into a domain of this node.
class MasterCircuit final : public Circuit {
 public:
  MasterCircuit(MasterDomains& master_domains, CircuitOptions options, Listener& listener)
      : master_domains_{master_domains}, options_{std::move(options)}, listener_{listener} {}

  void write(Slice writes, bool awaited, Stamp stamp) override {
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
    if (master_domains_.awaits_loading(writes)) {
      return interrupt("the master is loading the values that the next write depends on");
    }
    if (!envelope_) {
      if (const auto doubt = doubt_about(writes.write_id, (*domain)->marks()))
        return interrupt(*doubt);
    }
    if (envelope != envelope_) land(envelope, (*domain)->log().log());

    while (!writes.empty()) {
      const auto full =
          !awaited && envelope->persistent ? master_domains_.journal().check_free_space() : Fault{};
      if (full) return interrupt(full->message);
      (*domain)->marks().expect(stamp);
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
  std::optional<std::string> doubt_about(const WriteId& first, const HighWaterMarks& marks) const {
    if (!marks.has_seen(first)) return std::nullopt;
    const MarkQuestion last{marks.highest(first.stream), marks.last_of(first.stream)};
    if (last.number > options_.sent_before) return std::string{kBrokenByReuse};
    if (last.fingerprint.packed() == 0 || options_.vouches_for(last.fingerprint)) {
      return std::nullopt;
    }
    return last.text();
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

std::string MarkQuestion::text() const {
  return std::string{kQuestion} + std::to_string(number) + ' ' +
         std::to_string(fingerprint.packed());
}

std::optional<MarkQuestion> MarkQuestion::parse(std::string_view reason) {
  const auto take = [&reason](auto& value) {
    const auto word = take_until(reason, ' ');
    return std::from_chars(word.data(), word.data() + word.size(), value).ec == std::errc{};
  };
  std::uint64_t number = 0;
  std::uint64_t packed = 0;
  if (!skip_prefix(reason, kQuestion) || !take(number) || !take(packed)) return std::nullopt;
  return MarkQuestion{number, Fingerprint::unpack(packed)};
}

void CircuitOptions::vouch_for(const Fingerprint& write) { vouched += bytes_of(write); }

bool CircuitOptions::vouches_for(const Fingerprint& write) const {
  return vouched.find(bytes_of(write)) != std::string::npos;
}

std::unique_ptr<Circuit> open_circuit(Upstream& upstream, const CircuitOptions& options,
                                      Circuit::Listener& listener) {
  if (auto* master_domains = upstream.master_domains()) {
    return std::make_unique<MasterCircuit>(*master_domains, options, listener);
  }
  if (upstream.link() == nullptr) return nullptr;
  return upstream.link()->service<CircuitClient>().open(options, upstream.hop().by_content,
                                                        listener);
}

}  // namespace blaster
