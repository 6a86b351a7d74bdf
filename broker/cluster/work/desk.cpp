#include "broker/cluster/work/desk.hpp"

#include "broker/cluster/work/desk_session.hpp"

namespace blaster {

struct WorkDesk::Parts : work::Desk {
  using Desk::Desk;
};

WorkDesk::WorkDesk(Loop& loop, Dispatcher& dispatcher, const Config& config, const Policy& policy,
                   std::uint64_t entry)
    : parts_{std::make_unique<Parts>(work::Office{loop, dispatcher, config, policy, entry})} {}

WorkDesk::~WorkDesk() = default;

std::unique_ptr<WorkSession> WorkDesk::open(Client& client, Caller caller) {
  return std::make_unique<work::DeskSession>(*parts_, client, std::move(caller));
}

}  // namespace blaster
