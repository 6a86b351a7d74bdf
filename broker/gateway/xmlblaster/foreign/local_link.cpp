#include "broker/gateway/xmlblaster/foreign/local_link.hpp"

#include "broker/link/links.hpp"

namespace blaster::xmlblaster {
namespace {

// The far end has nothing to keep.
class NoDisk final : public Disk {
 public:
  std::optional<std::string> get(std::string_view /*key*/) const override { return std::nullopt; }
  void scan(const KeyRange& /*range*/, const Visitor& /*visit*/) const override {}
  void commit(std::shared_ptr<const WriteBatch> /*batch*/,
              std::function<void()> /*done*/) override {}
  void fetch(Fetch /*wanted*/) override {}
  bool full() const override { return true; }
  std::uint64_t size_bytes() const override { return 0; }
  std::uint64_t identity() const override { return 0; }
  std::uint64_t starts() const override { return 0; }
};

// One direction. What is sent arrives at the turn's end.
class LocalPipe final : public LinkTransport {
 public:
  LocalPipe(Loop& loop, const std::function<void(std::string_view)>& closed)
      : closed_{closed}, timer_{loop, [this] { pass_on(); }} {}

  void send(std::string_view bytes) override {
    bytes_ += bytes;
    timer_.soon();
  }
  std::size_t backlog() const override { return bytes_.size(); }
  void close(std::string_view reason) override { closed_(reason); }

  LinkReceiver* from = nullptr;
  LinkReceiver* to = nullptr;

 private:
  void pass_on() {
    to->receive(std::exchange(bytes_, {}));
    from->drained();
  }

  const std::function<void(std::string_view)>& closed_;
  std::string bytes_;
  Timer timer_;
};

Config stand_in_config(const Config& own, const std::string& peer) {
  Config config;
  config.node_id = peer;
  config.limits = own.limits;
  config.link_timeout = own.link_timeout;
  return config;
}

}  // namespace

struct LocalLink::Ends final : Links::Listener {
  Ends(Loop& loop, Broker& broker, const std::string& peer, std::function<void(Link&)> equip,
       std::function<void(std::string_view)> closed)
      : equip{std::move(equip)},
        closed{std::move(closed)},
        node{loop, stand_in_config(broker.config(), peer), Policy{{}, {}}},
        journal{loop, disk},
        up{loop, this->closed},
        down{loop, this->closed} {
    node.draining = true;  // The near end warns of a break.
    node.links = &links.emplace(node, *this, journal);
    // The far end logs under this name, and so says what kind of peer it is.
    far = std::make_unique<Link>(node, down, "the xmlBlaster node " + peer, false);
    near = broker.open_link(up, peer, true);
    up.from = down.to = near.get();
    up.to = down.from = far.get();
  }

  void add_services(Link& link) override { equip(link); }
  Adverts adverts() override { return {}; }
  std::vector<OutboxStatus> backlogs() override { return {}; }
  void link_heard(Link& /*link*/, bool /*came_up*/) override {}
  void link_closed(Link& /*link*/, bool /*was_up*/) override {}

  std::function<void(Link&)> equip;
  std::function<void(std::string_view)> closed;
  NodeContext node;
  NoDisk disk;
  Journal journal;
  LocalPipe up;
  LocalPipe down;
  std::optional<Links> links;
  std::unique_ptr<Link> far;
  std::unique_ptr<LinkReceiver> near;
};

LocalLink::LocalLink(Loop& loop, Broker& broker, const std::string& peer,
                     std::function<void(Link&)> equip, std::function<void(std::string_view)> closed)
    : ends_{std::make_unique<Ends>(loop, broker, peer, std::move(equip), std::move(closed))} {}

LocalLink::~LocalLink() = default;

}  // namespace blaster::xmlblaster
