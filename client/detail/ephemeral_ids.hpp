#pragma once

#include <map>
#include <tuple>

#include "client/detail/engine.hpp"

namespace blaster::client::detail {

// The ephemeral ids that this client has registered. A node keeps them only while a lost
// connection's session lingers, so they are registered again on the next.
class EphemeralIds : public Resumable, public std::enable_shared_from_this<EphemeralIds> {
 public:
  explicit EphemeralIds(Engine& engine) : engine_{engine} {}

  // Wraps a call's callback so as to learn of the ids that it adds or removes.
  Answered watch(const Request& request, Answered answered);

  void connected() override;
  void disconnected() override { retry_.reset(); }
  void abandoned(const Error& /*reason*/) override { retry_.reset(); }
  bool holds_anything() const override { return !values_.empty(); }

 private:
  using Key = std::tuple<std::string, std::string, std::string, std::string>;

  void apply(const Request& request);
  void restore(const Key& key, Names ids, const std::optional<Scalar>& value);

  Engine& engine_;
  std::map<Key, std::optional<Scalar>> values_;  // By domain, registry, id and set.
  std::unique_ptr<Timer> retry_;
};

}  // namespace blaster::client::detail
