#include "broker/replica/coordinator_client.hpp"

#include <fmt/format.h>

namespace blaster::replica {

CoordinatorClient::CoordinatorClient(Loop& loop, Coordinator& coordinator,
                                     const GroupSettings& settings, const ReplicaLog& log,
                                     std::function<void()> answered)
    : loop_{loop},
      coordinator_{coordinator},
      settings_{settings},
      log_{log},
      answered_{std::move(answered)} {}

void CoordinatorClient::poll() {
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

// Another member has told of a newer record than the last answer held.
bool CoordinatorClient::behind() const {
  return log_.record().version > std::max(record_.version, known_version_);
}

bool CoordinatorClient::ready() const {
  if (busy_ || !outage_.empty() || behind()) return false;
  return finding_ != Finding::none && finding_ != Finding::lost;
}

void CoordinatorClient::swap(const GroupRecord& record) {
  coordinator_.swap(settings_.name, revision_, to_text(record), expect());
}

// An answer is judged by what was known when the call was made: it may be overtaken on its way.
Coordinator::Answer CoordinatorClient::expect() {
  busy_ = true;
  return lifetime_.guard([this, known = log_.record()](const Result<Versioned>& answer) {
    busy_ = false;
    answered_at_ = loop_.now();
    outage_ = answer ? "" : "etcd is out of reach: " + answer.error().message;
    if (answer) judge(*answer, known);
    answered_();
  });
}

void CoordinatorClient::judge(const Versioned& stored, const GroupRecord& known) {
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

std::string CoordinatorClient::describe_loss(const Versioned& stored,
                                             const GroupRecord& known) const {
  if (stored.revision == 0) return "is missing";
  const auto record = parse_record(stored.value);
  if (!record) return "is neither a record nor an order to recover";
  if (record->id != known.id) return "belongs to another group of the same name";
  return fmt::format("is older than what {} has seen (term {}, version {}, against {} and {})",
                     settings_.self, record->term, record->version, known.term, known.version);
}

}  // namespace blaster::replica
