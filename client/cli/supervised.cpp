#include "client/cli/supervised.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <sstream>
#include <thread>

#include "client/cli/descriptor.hpp"

namespace blaster::cli {
namespace {

constexpr int kCannotRun = 127;
// Not SIGTERM, which a service manager sends to every process.
constexpr int kStopSignal = SIGUSR1;
// Well within a session's linger, so that the job has stopped before another worker gets it.
constexpr std::chrono::seconds kTimeToStop{2};
constexpr std::chrono::milliseconds kReapPause{20};
constexpr std::chrono::milliseconds kWatchPeriod{20};

std::vector<char*> pointers_to(Names& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::shared_ptr<int> shared_number() {
  void* page =
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check(page == MAP_FAILED ? -1 : 0, "start a program");
  return {static_cast<int*>(page), [](int* number) { munmap(number, sizeof(int)); }};
}

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", unreadable}) {
    const auto process =
        static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    std::string stat;
    if (process == 0 || !std::getline(std::ifstream{entry.path() / "stat"}, stat, '\0')) continue;
    char state = 0;
    pid_t parent = 0;
    std::istringstream{stat.substr(stat.rfind(')') + 1)} >> state >> parent;
    children.emplace(parent, process);
  }
  return children;
}

// A process group would miss those that have made their own, as `timeout` does. Parents come
// first, so that no script goes on to its next command.
void signal_descendants(int signal) {
  const auto children = children_by_parent();
  std::vector<pid_t> found{getpid()};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (auto [child, end] = children.equal_range(found[next]); child != end; ++child) {
      kill(child->second, signal);
      found.push_back(child->second);
    }
  }
}

// Returns whether any child is left.
bool reap(pid_t program, std::optional<int>& program_status) {
  for (;;) {
    int status = 0;
    const auto ended = waitpid(-1, &status, WNOHANG);
    if (ended <= 0) return ended == 0;
    if (ended == program) program_status = status;
  }
}

// Returns the program's status.
int supervise(pid_t program) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, kStopSignal);
  std::optional<int> status;
  while (sigwaitinfo(&awaited, nullptr) != kStopSignal) {
    reap(program, status);
    if (status) return *status;
  }
  signal_descendants(SIGTERM);
  const auto deadline = std::chrono::steady_clock::now() + kTimeToStop;
  while (reap(program, status)) {
    if (std::chrono::steady_clock::now() > deadline) signal_descendants(SIGKILL);
    std::this_thread::sleep_for(kReapPause);
  }
  return status.value_or(SIGKILL);
}

void become_supervisor(pid_t worker, int input, int output) {
  setsid();
  prctl(PR_SET_NAME, "supervisor");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, kStopSignal);
  if (getppid() != worker) _exit(kCannotRun);
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  closefrom(STDERR_FILENO + 1);
}

}  // namespace

// Signals are blocked from before the fork, so none that is meant for the worker hits the others.
Supervised::Supervised(const std::string& path, Names words, Names variables, int input, int output)
    : status_{shared_number()} {
  const auto arguments = pointers_to(words);
  const auto environment = pointers_to(variables);
  const auto worker = getpid();
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  supervisor_ = fork();
  if (supervisor_ != 0) {
    pthread_sigmask(SIG_SETMASK, &usual, nullptr);
    check(supervisor_, "start " + path);
    return;
  }
  become_supervisor(worker, input, output);
  const auto program = fork();
  if (program == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    pthread_sigmask(SIG_SETMASK, &usual, nullptr);
    execvpe(path.c_str(), arguments.data(), environment.data());
  }
  if (program <= 0) _exit(kCannotRun);
  *status_ = supervise(program);
  _exit(0);
}

void Supervised::watch(const std::function<bool()>& must_stop) const {
  const auto ended = std::async(std::launch::async, [this] {
    siginfo_t ignored{};
    waitid(P_PID, supervisor_, &ignored, WEXITED | WNOWAIT);
  });
  while (ended.wait_for(kWatchPeriod) != std::future_status::ready) {
    if (!must_stop()) continue;
    kill(supervisor_, kStopSignal);
    return;
  }
}

int Supervised::take_status() const {
  int own = 0;
  check(waitpid(supervisor_, &own, 0), "wait for a program");
  return own == 0 ? *status_ : own;
}

}  // namespace blaster::cli
