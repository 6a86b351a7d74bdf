#pragma once

#include <fmt/format.h>

#include <functional>
#include <optional>
#include <string>

#include "broker/replica/replica_log.hpp"

namespace blaster::replica {

// A member's dealings with the coordinator, one call at a time, and what the last answer means.
class CoordinatorClient {
 public:
  enum class Finding {
    none,       // No answer yet.
    unfounded,  // There is no record, and this member knows of none.
    record,
    order,  // An operator asks for recovery.
    lost    // The record is missing, older than this member's, or not a record of this group.
  };

  // `answered` is called after each answer.
  CoordinatorClient(Loop& loop, Coordinator& coordinator, const GroupSettings& settings,
                    const ReplicaLog& log, std::function<void()> answered)
      : loop_{loop},
        coordinator_{coordinator},
        settings_{settings},
        log_{log},
        answered_{std::move(answered)} {}

  // Reads the record when that is due.
  void poll() {
    if (busy_) return;
    Duration pause = settings_.election_timeout * 3;
    if (!outage_.empty() || halted()) {
      pause = settings_.election_timeout / 3;
    } else if (behind()) {
      pause = {};
    }
    if (!answered_at_ || loop_.now() >= *answered_at_ + pause) {
      coordinator_.read(settings_.name, expect());
    }
  }

  // A swap may be sent, and would replace what this member takes to be there.
  bool ready() const {
    if (busy_ || !outage_.empty() || behind()) return false;
    return finding_ != Finding::none && finding_ != Finding::lost;
  }

  void swap(const GroupRecord& record) {
    coordinator_.swap(settings_.name, revision_, to_text(record), expect());
  }

  Finding finding() const { return finding_; }
  const GroupRecord& record() const { return record_; }
  const Names& consulted() const { return consulted_; }  // By the order; empty for all members.
  std::int64_t revision() const { return revision_; }
  bool halted() const { return finding_ == Finding::order || finding_ == Finding::lost; }
  const std::string& loss() const { return loss_; }      // What is wrong with a lost record.
  const std::string& outage() const { return outage_; }  // Why the last call failed, if it did.
  // That, or why no swap would be taken.
  const std::string& problem() const { return outage_.empty() ? refusal_ : outage_; }

 private:
  // An answer is judged by what was known when the call was made: it may be overtaken on its way.
  Coordinator::Answer expect() {
    busy_ = true;
    return lifetime_.guard([this, known = log_.record()](const Result<Versioned>& answer) {
      busy_ = false;
      answered_at_ = loop_.now();
      outage_ = answer ? "" : "etcd is out of reach: " + answer.error().message;
      if (answer) judge(*answer, known);
      if (answer) probe();
      answered_();
    });
  }

  // A full etcd answers reads, so only a swap finds it before a failover does. This one changes
  // nothing, and holds up no other call.
  void probe() {
    if (probing_ || (refusal_.empty() && loop_.now() < next_probe_)) return;
    probing_ = true;
    next_probe_ = loop_.now() + settings_.election_timeout * 8;
    const auto note = [this](const Result<Versioned>& answer) {
      probing_ = false;
      refusal_ =
          answer ? ""
                 : "etcd takes no writes, so the group cannot fail over: " + answer.error().message;
    };
    coordinator_.swap(settings_.name, Coordinator::kNoRevision, {}, lifetime_.guard(note));
  }

  void judge(const Versioned& stored, const GroupRecord& known) {
    revision_ = stored.revision;
    known_version_ = known.version;
    record_ = {};
    const auto record = parse_record(stored.value);
    // Two records of which neither follows the other show that the coordinator went back in time.
    if (record && record->follows(known) &&
        (record->follows(log_.record()) || log_.record().follows(*record))) {
      finding_ = Finding::record;
      record_ = *record;
    } else if (auto consulted = parse_recovery_order(stored.value)) {
      finding_ = Finding::order;
      consulted_ = std::move(*consulted);
    } else if (stored.revision == 0 && known.id == 0) {
      finding_ = Finding::unfounded;
    } else {
      finding_ = Finding::lost;
      loss_ = describe_loss(stored, log_.record());
    }
  }

  std::string describe_loss(const Versioned& stored, const GroupRecord& known) const {
    if (stored.revision == 0) return "is missing";
    const auto record = parse_record(stored.value);
    if (!record) return "is neither a record nor an order to recover";
    if (record->id != known.id) return "belongs to another group of the same name";
    return fmt::format("is older than what {} has seen (term {}, version {}, against {} and {})",
                       settings_.self, record->term, record->version, known.term, known.version);
  }

  // Another member has told of a newer record than the last answer held.
  bool behind() const { return log_.record().version > std::max(record_.version, known_version_); }

  Loop& loop_;
  Coordinator& coordinator_;
  const GroupSettings& settings_;
  const ReplicaLog& log_;
  std::function<void()> answered_;
  bool busy_ = false;
  std::optional<Instant> answered_at_;
  Finding finding_ = Finding::none;
  GroupRecord record_;
  std::uint64_t known_version_ = 0;  // What the last answer was judged against.
  Names consulted_;
  std::int64_t revision_ = 0;
  std::string loss_;
  std::string outage_;
  std::string refusal_;
  bool probing_ = false;
  Instant next_probe_{};
  Lifetime lifetime_;
};

}  // namespace blaster::replica
