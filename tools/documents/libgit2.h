#pragma once

#include <git2.h>

#include <memory>
#include <stdexcept>

// What libgit2's C interface needs around it.
namespace longreach::tools {

// Throws std::runtime_error, with the library's message, if a call has failed.
inline void check_git(int status) {
  if (status >= 0) return;
  const git_error* error = git_error_last();
  throw std::runtime_error(error != nullptr ? error->message : "libgit2 has failed");
}

// It takes some milliseconds, so it waits until the library is needed.
inline void start_libgit2() {
  static const int status = git_libgit2_init();
  check_git(status);
}

struct GitDeleter {
  void operator()(git_config* config) const { git_config_free(config); }
  void operator()(git_repository* repository) const { git_repository_free(repository); }
};

template <class Object>
using GitPointer = std::unique_ptr<Object, GitDeleter>;

// The object that `make` gives through its first parameter. Throws as check_git() does.
template <class Object, class... Parameters, class... Arguments>
GitPointer<Object> make_git(int (*make)(Object**, Parameters...), Arguments... arguments) {
  start_libgit2();
  Object* object = nullptr;
  check_git(make(&object, arguments...));
  return GitPointer<Object>(object);
}

}  // namespace longreach::tools
