#pragma once

#include "broker/domain/high_water_marks.hpp"
#include "broker/link/frames.hpp"
#include "broker/log/slice.hpp"

namespace blaster {

class Upstream;

// A write that is refused before it reaches its domain leaves no trace at the master. To pass on a
// later one would be to skip it, so the circuit breaks there, until the sender has the refusal on
// disk.
constexpr std::string_view kBrokenByRefusal = "an earlier write was refused on the way";
// The master has had numbers of the stream that the sender never sent: its machine was resumed from
// a snapshot of its memory.
constexpr std::string_view kBrokenByReuse = "the stream's numbers have been used before";

// Such a machine may also have sent as many again, into the connection that it was saved with. So
// the master takes writes for repeats only if the sender vouches for the last one that it has had.
// If not, it breaks the circuit with this as the reason.
struct MarkQuestion {
  std::uint64_t number = 0;
  Fingerprint fingerprint;

  std::string text() const;
  static std::optional<MarkQuestion> parse(std::string_view reason);
};

// One attempt to take an outbox stream's writes to their master, link by link.
//
// Invariant: a circuit never skips a write. Once one may have been lost, anywhere along it, it is
// broken for good, and the node where the writes entered starts another from its oldest unconfirmed
// write. So a master that sees a number has seen all earlier ones that were meant for it, and need
// only remember the highest; and relays need keep nothing on disk.
class Circuit {
 public:
  // The calls may come from inside write(), and must not destroy the circuit.
  class Listener {
   public:
    virtual ~Listener() = default;
    // `result` is that of the first; see WriteResult::after.
    virtual void confirmed(std::uint64_t number, std::uint64_t count, const WriteResult& result,
                           const CommitInfoPtr& commit_info) = 0;
    virtual void broken(const std::string& reason) = 0;
    virtual void drained() {}
    // A publish has expired while it waited for the link. It will be confirmed without a `seq`.
    virtual void expired_at_link() {}
    // Writes from this one on that are not confirmed yet.
    virtual Slice in_flight(std::uint64_t number) const = 0;
  };

  virtual ~Circuit() = default;
  // `awaited`: a client is waiting for the result.
  virtual void write(Slice writes, bool awaited, Stamp stamp) = 0;
  // No lower number will be sent again, so the master may forget why it refused any.
  virtual void forget_before(std::uint64_t number) = 0;
  // About how many bytes it can pass on promptly. While earlier writes wait for their turn at a
  // link that is 0, and the listener is told drained() when they have left.
  virtual std::size_t room() const = 0;
};

struct CircuitOptions {
  std::uint64_t stream = 0;
  bool continues = false;         // Its sender has sent earlier writes, perhaps by another path.
  std::uint64_t sent_before = 0;  // No earlier circuit has carried a higher number of it.
  std::string vouched;            // The fingerprints of some writes that the master may have had.

  void vouch_for(const Fingerprint& write);
  bool vouches_for(const Fingerprint& write) const;
};

// Null while the upstream leads nowhere. Destroy the circuit when the upstream changes.
std::unique_ptr<Circuit> open_circuit(Upstream& upstream, const CircuitOptions& options,
                                      Circuit::Listener& listener);

}  // namespace blaster
