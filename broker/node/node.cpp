#include "broker/node/node.hpp"

#include <fmt/format.h>

#include <csignal>

namespace blaster {
namespace {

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
  compare("store/dir", running.store_dir, wanted.store_dir);
  if (changed.empty()) return {};
  return Error{Code::conflict, fmt::format("a change of {} needs a restart; restart, or undo it",
                                           fmt::join(changed, ", "))};
}

}  // namespace

Node::Node(ProcessHost& host, Names arguments)
    : host_{host}, arguments_{std::move(arguments)}, loop_{host}, reactor_{loop_} {
  reactor_.on_signals({SIGHUP, SIGINT, SIGTERM}, [this](int signal) { on_signal(signal); });
}

Fault Node::run(Config config) {
  if (auto fault = start(std::move(config))) return fault;
  announce();
  reactor_.run();
  host_.log(Severity::info, "stopped");
  return {};
}

Fault Node::start(Config config) {
  for (const auto& notice : config.notices) host_.log(Severity::warning, notice);
  auto credentials = Credentials::load(config);
  if (!credentials) return credentials.error();
  credentials_ = std::move(*credentials);

  auto disk = SqliteDisk::open(
      {config.store_dir, config.store_max_bytes,
       [this](std::function<void()> task) { reactor_.post(std::move(task)); },
       [this](Severity severity, std::string_view text) { host_.log(severity, text); },
       [this] { reactor_.expect_post(); }});
  if (!disk) return disk.error();
  disk_ = std::move(*disk);

  etcd_ = Etcd::create(reactor_, [this] { return credentials_.tls; });
  etcd_->set_urls(config.etcd);
  auto policy = credentials_.policy(config);
  broker_ =
      std::make_unique<Broker>(loop_, *disk_, etcd_.get(), std::move(config), std::move(policy));
  gateway_ = std::make_unique<Gateway>(reactor_, *broker_, *disk_, credentials_);
  return gateway_->start();
}

void Node::announce() {
  const auto& config = broker_->config();
  auto urls = gateway_->urls();
  urls.push_back("data in " + config.store_dir);
  host_.log(Severity::info,
            fmt::format("node {} is ready: {}", config.node_id, fmt::join(urls, ", ")));
}

void Node::on_signal(int signal) {
  if (signal != SIGHUP) return stop();
  if (stopping_) return;
  if (const auto fault = reload()) {
    host_.log(Severity::error, "reload refused, and the old settings stay: " + fault->message);
  } else {
    host_.log(Severity::info, "settings reloaded");
  }
}

Fault Node::reload() {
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
    if (std::find(known.begin(), known.end(), notice) == known.end()) {
      host_.log(Severity::warning, notice);
    }
  }
  return {};
}

void Node::stop() {
  // What was acknowledged is on disk already, so the impatient may have their way.
  if (std::exchange(stopping_, true)) return reactor_.stop();
  host_.log(Severity::info, "stopping");
  gateway_->stop_listening();
  broker_->drain(
      [this] { reactor_.post([this] { gateway_->close([this] { reactor_.stop(); }); }); });
}

}  // namespace blaster
