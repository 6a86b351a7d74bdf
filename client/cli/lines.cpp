#include "client/cli/lines.hpp"

#include <cstring>
#include <filesystem>
#include <iostream>

#include "client/cli/command.hpp"

namespace blaster::cli {
namespace {

// Two searches for one byte are far faster than one for either. They go a stretch at a time, since
// a file may have only one of the two.
std::size_t line_end(std::string_view text) {
  constexpr std::size_t kStretch = 512;
  for (std::size_t start = 0; start < text.size(); start += kStretch) {
    const auto stretch = text.substr(start, kStretch);
    const auto newline = stretch.find('\n');
    const auto end = std::min(newline, stretch.substr(0, newline).find('\r'));
    if (end != std::string_view::npos) return start + end;
  }
  return text.size();
}

}  // namespace

Lines::Lines(const std::string& path, std::size_t max_bytes)
    : name_{path == "-" ? "standard input" : path},
      max_bytes_{max_bytes},
      input_{std::cin.rdbuf()} {
  if (path == "-") return;
  file_.open(path, std::ios::binary);
  if (!file_) usage_error("cannot read " + path + ": " + std::strerror(errno));
  if (std::filesystem::is_directory(path)) usage_error(path + " is a folder; name a file of lines");
  if (std::filesystem::is_regular_file(path)) size_ = std::filesystem::file_size(path);
  input_ = file_.rdbuf();
}

std::optional<std::string> Lines::next() {
  std::string line;
  if (!next(line)) return {};
  return line;
}

bool Lines::next(std::string& line) {
  while (read_line(line)) {
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);  // Joined files have several.
    if (line.find('\0') != std::string::npos || line.starts_with("\xff\xfe") ||
        line.starts_with("\xfe\xff")) {
      usage_error(name_ + " is UTF-16 or binary, to judge by line " + std::to_string(number_) +
                  "; save it as UTF-8 text");
    }
    if (line.find_first_not_of(" \t") != std::string::npos) return true;
  }
  return false;
}

bool Lines::read_line(std::string& line) {
  line.clear();
  ++number_;
  while (!rest_.empty() || refill()) {
    if (std::exchange(after_return_, false) && rest_.front() == '\n') rest_.remove_prefix(1);
    const auto piece = rest_.substr(0, line_end(rest_));
    if (line.size() + piece.size() > max_bytes_) {
      throw client::Failure{
          {Code::too_large, "line " + std::to_string(number_) + " of " + name_ +
                                " is longer than the node's limits/messageBytes, " +
                                std::to_string(max_bytes_)}};
    }
    line.append(piece);
    rest_.remove_prefix(piece.size());
    if (rest_.empty()) continue;
    after_return_ = rest_.front() == '\r';
    rest_.remove_prefix(1);
    return true;
  }
  return !line.empty();
}

// Waits for one byte and no more, so that a line from a slow writer is not held back.
bool Lines::refill() {
  if (input_->sgetc() == EOF) return false;
  std::streamsize size = 0;
  for (auto ready = input_->in_avail(); ready > 0 && size < std::ssize(block_);) {
    size += input_->sgetn(&block_[size], std::min(ready, std::ssize(block_) - size));
    ready = input_->in_avail();
  }
  rest_ = std::string_view{block_}.substr(0, size);
  read_ += size;
  return true;
}

std::optional<double> Lines::share_read() const {
  if (size_ == 0) return {};
  return std::min(1.0, static_cast<double>(read_) / static_cast<double>(size_));
}

}  // namespace blaster::cli
