#include "tools/serve/api_error.h"

#include "engine/request.h"
#include "tools/uploads/uploads.h"

namespace longreach::tools {

ApiError current_error() try { throw; } catch (const ApiError& error) {
  return error;
} catch (const NoSuchUpload& error) {
  return {404, error.what(), "file_not_found"};
} catch (const ContextTooLong& error) {
  return {400, error.what(), "context_length_exceeded"};
} catch (const std::invalid_argument& error) {
  return {400, error.what()};
} catch (const QueueFull& error) {
  return {429, error.what(), "rate_limit_exceeded"};
} catch (const ServiceClosed& error) {
  return {503, error.what()};
} catch (const std::exception& error) {
  return {500, error.what()};
}

}  // namespace longreach::tools
