#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "broker/etcd/etcd.hpp"
#include "broker/gateway/gateway.hpp"
#include "broker/node/process_host.hpp"
#include "broker/routing/router.hpp"
#include "config/machine_store.hpp"

namespace blaster {
namespace {

Names further_ports(const Config& config) {
  Names ports;
  for (const auto& [setting, hostname, port] : config.socket_settings.ports) {
    ports.push_back(authority_of(hostname, port));
  }
  std::ranges::sort(ports);
  return ports;
}

// Keeping their old values in silence could leave a port open that the new file believes closed.
Fault check_reloadable(const Config& running, const Config& wanted) {
  Names changed;
  const auto compare = [&](const char* key, const auto& before, const auto& after) {
    if (before != after) changed.emplace_back(key);
  };
  compare("cluster.node.id", running.node_id, wanted.node_id);
  compare("plugin/websocket/hostname", running.websocket.hostname, wanted.websocket.hostname);
  compare("plugin/websocket/port", running.websocket.port, wanted.websocket.port);
  compare("plugin/socket/hostname", running.socket.hostname, wanted.socket.hostname);
  compare("plugin/socket/port", running.socket.port, wanted.socket.port);
  compare("plugin/mqtt/hostname", running.mqtt.hostname, wanted.mqtt.hostname);
  compare("plugin/mqtt/port", running.mqtt.port, wanted.mqtt.port);
  compare("a further SOCKET port", further_ports(running), further_ports(wanted));
  compare("store/dir", running.store_dir, wanted.store_dir);
  if (changed.empty()) return {};
  return Error{Code::conflict, fmt::format("a change of {} needs a restart; restart, or undo it",
                                           fmt::join(changed, ", "))};
}

// A node's parts, put together, and its life from start to signal.
class Node {
 public:
  // `arguments` are read again at each reload.
  Node(ProcessHost& host, Names arguments)
      : host_{host}, arguments_{std::move(arguments)}, loop_{host}, reactor_{loop_} {
    reactor_.on_signals({SIGHUP, SIGINT, SIGTERM}, [this](int signal) { on_signal(signal); });
  }

  // Serves until told to stop. Throws Damaged if the store is.
  Fault run(Config config) {
    if (auto fault = start(std::move(config))) return fault;
    announce();
    tell_service_manager("READY=1");
    reactor_.run();
    host_.log(Severity::info, "stopped");
    return {};
  }

  // Returns if that would not help, or the node has been told to stop. For any thread.
  void restart_to_salvage() {
    if (stopping_ || !disk_ || !disk_->awaits_salvage()) return;
    host_.log(Severity::warning, "starting again, to salvage the store");
    restart_process(arguments_);
  }

 private:
  Fault start(Config config) {
    for (const auto& notice : config.notices) host_.log(Severity::warning, notice);
    auto credentials = Credentials::load(config);
    if (!credentials) return credentials.error();
    credentials_ = std::move(*credentials);

    auto disk = SqliteDisk::open(
        {config.store_dir, config.store_max_bytes,
         [this](std::function<void()> task) { reactor_.post(std::move(task)); },
         [this](Severity severity, std::string_view text) { host_.log(severity, text); },
         [this] { reactor_.expect_post(); }, [this] { restart_to_salvage(); }});
    if (!disk) return disk.error();
    disk_ = std::move(*disk);
    if (auto fault = remember_machine_store(config)) host_.log(Severity::warning, fault->message);

    etcd_ = Etcd::create(reactor_, [this] { return credentials_.etcd_tls; });
    etcd_->set_urls(config.etcd);
    auto policy = credentials_.policy(config);
    broker_ =
        std::make_unique<Broker>(loop_, *disk_, etcd_.get(), std::move(config), std::move(policy));
    gateway_ = std::make_unique<Gateway>(reactor_, *broker_, *disk_, credentials_);
    return gateway_->start();
  }

  void announce() {
    const auto& config = broker_->config();
    auto urls = gateway_->urls();
    urls.push_back("data in " + config.store_dir);
    host_.log(Severity::info,
              fmt::format("node {} is ready: {}", config.node_id, fmt::join(urls, ", ")));
  }

  void on_signal(int signal) {
    if (signal != SIGHUP) return stop();
    if (stopping_) return;
    if (const auto fault = reload()) {
      host_.log(Severity::error, "reload refused, and the old settings stay: " + fault->message);
    } else {
      host_.log(Severity::info, "settings reloaded");
    }
  }

  Fault reload() {
    const auto invocation = load_invocation(arguments_);
    if (!invocation) return invocation.error();
    const auto& config = invocation->config;
    if (auto fault = check_reloadable(broker_->config(), config)) return fault;
    auto credentials = Credentials::load(config);
    if (!credentials) return credentials.error();
    const auto known = broker_->config().notices;
    if (auto fault = broker_->reload(config, credentials->policy(config))) return fault;

    credentials_ = std::move(*credentials);
    gateway_->reload(credentials_);
    etcd_->set_urls(config.etcd);
    disk_->set_max_bytes(config.store_max_bytes);
    host_.configure(config);
    for (const auto& notice : config.notices) {
      if (!holds(known, notice)) host_.log(Severity::warning, notice);
    }
    return {};
  }

  void stop() {
    // What was acknowledged is on disk already, so the impatient may have their way.
    if (stopping_.exchange(true)) return reactor_.stop();
    host_.log(Severity::info, "stopping");
    tell_service_manager("STOPPING=1");
    gateway_->stop_listening();
    broker_->drain(
        [this] { reactor_.post([this] { gateway_->close([this] { reactor_.stop(); }); }); });
  }

  ProcessHost& host_;
  Names arguments_;
  Loop loop_;
  Reactor reactor_;
  Credentials credentials_;
  std::unique_ptr<SqliteDisk> disk_;
  std::unique_ptr<Etcd> etcd_;
  std::unique_ptr<Broker> broker_;
  std::unique_ptr<Gateway> gateway_;
  std::atomic<bool> stopping_ = false;
};

int complain(const Error& error) {
  fmt::print(stderr, "blasterd: {}\n", error.message);
  return EXIT_FAILURE;
}

int check(const Config& config) {
  const auto credentials = Credentials::load(config);
  if (!credentials) return complain(credentials.error());
  for (const auto& notice : credentials->notices) fmt::print("note: {}\n", notice);
  for (const auto& notice : config.notices) fmt::print("note: {}\n", notice);
  fmt::print("{}", Router{config.node_id, config.topology}.describe());
  return EXIT_SUCCESS;
}

void prepare_process() {
  umask(S_IRWXG | S_IRWXO);
  // A closed log pipe is an error for the call that meets it.
  std::signal(SIGPIPE, SIG_IGN);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

int serve(const Config& config, const Names& arguments) {
  prepare_process();
  ProcessHost host{config};
  Node node{host, arguments};
  try {
    const auto fault = node.run(config);
    if (!fault) return EXIT_SUCCESS;
    host.log(Severity::error, fault->message);
    return EXIT_FAILURE;
  } catch (const Damaged& damage) {
    host.log(Severity::error, damage.what());
    node.restart_to_salvage();
    host.log(Severity::error, fmt::format("the store is damaged, and has been left as it is; "
                                          "restore a backup, or move {} aside to start empty",
                                          config.store_dir));
  } catch (const std::exception& failure) {
    host.log(Severity::error, fmt::format("cannot go on: {}", failure.what()));
  }
  // The core was stopped in mid-step, so none of it may run again, not even a destructor.
  std::_Exit(EXIT_FAILURE);
}

int run(const Names& arguments) {
  const auto invocation = load_invocation(arguments);
  if (!invocation) return complain(invocation.error());
  switch (invocation->action) {
    case Invocation::Action::help:
      fmt::print("{}", usage());
      return EXIT_SUCCESS;
    case Invocation::Action::version:
      fmt::print("blasterd {}\n", BLASTER_VERSION);
      return EXIT_SUCCESS;
    case Invocation::Action::check:
      return check(invocation->config);
    case Invocation::Action::run:
      break;
  }
  return serve(invocation->config, arguments);
}

}  // namespace
}  // namespace blaster

int main(int argc, char** argv) { return blaster::run({argv + 1, argv + argc}); }
