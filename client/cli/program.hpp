#pragma once

// The program that `work` runs for each job, and `serve` for each request.

#include <map>

#include "client/cli/descriptor.hpp"
#include "client/cli/supervised.hpp"

namespace blaster::cli {

// A file with no name. Unlike a pipe, it lets a program read and write as much as it likes.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content = {});

  int descriptor() const { return file_.get(); }
  std::string path() const;  // Good for as long as this object lives.
  std::size_t size() const;
  std::string read(std::size_t last_bytes) const;

 private:
  Descriptor file_;
};

// A program's standard output, which is to be a payload.
class KeptOutput {
 public:
  explicit KeptOutput(std::size_t max_bytes) : max_bytes_{max_bytes} {}

  int descriptor() const { return file_.descriptor(); }
  // Ask often while the program runs. From the first yes, it can write no more.
  bool has_overflowed();
  std::string overflow_message() const;
  std::string read() const { return file_.read(max_bytes_); }

 private:
  MemoryFile file_;
  std::size_t max_bytes_;
  bool has_overflowed_ = false;
};

// Those without a value are not inherited either.
using Variables = std::map<std::string_view, std::optional<std::string>>;

class Program {
 public:
  // Finds it at once, so that a slip of the keyboard does not use up any job's attempts.
  explicit Program(Names words);

  // It inherits no secret. Without `output`, it writes to this command's standard output.
  Supervised start(Variables variables, std::string_view input, const KeptOutput* output) const;
  // Says how it ended, given a status as from waitpid.
  std::string ending(int status) const;

 private:
  Names words_;
  std::string path_;
};

// BLASTER_CONTENT_TYPE and BLASTER_HEADERS.
Variables payload_variables(const std::string& content_type, const Headers& headers);

}  // namespace blaster::cli
