//! The functions of OpenCL 3.0. Their parameter types are given only as far as the ABI needs them.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;

use super::find;

/// `CL_PLATFORM_NOT_FOUND_KHR`, which an installed loader returns when it has no driver.
const NO_PLATFORM: i32 = -1001;

/// Any pointer.
type P = *mut c_void;
type Status = OutParameter<NO_PLATFORM>;
type HowMany = OutParameter<0>;

/// An output parameter, which is set to `ABSENT` if there is no loader.
#[repr(transparent)]
struct OutParameter<const ABSENT: i32>(*mut i32);

/// How a call treats a parameter of this type, and what it returns as this type, if there is no loader.
trait WithoutLoader: Sized {
    const RESULT: Self;

    /// # Safety
    /// An [`OutParameter`] must be null or writable.
    unsafe fn fill(self) {}
}

impl<const ABSENT: i32> WithoutLoader for OutParameter<ABSENT> {
    const RESULT: Self = OutParameter(null_mut());

    unsafe fn fill(self) {
        if !self.0.is_null() {
            // SAFETY: the caller's promise.
            unsafe { self.0.write(ABSENT) };
        }
    }
}

macro_rules! results {
    ($($type:ty = $result:expr),*) => {$(
        impl WithoutLoader for $type {
            const RESULT: Self = $result;
        }
    )*};
}

results!(i32 = NO_PLATFORM, P = null_mut(), () = (), u32 = 0, u64 = 0, usize = 0);

macro_rules! forward {
    ($($name:ident($($type:ident),*) -> $result:ty;)*) => {
        $(forward!(@name $name [] [$($type)*] $result);)*
    };
    // Macro hygiene makes each expansion's `argument` a distinct name.
    (@name $name:ident [$($named:tt)*] [$type:ident $($rest:ident)*] $result:ty) => {
        forward!(@name $name [$($named)* argument: $type,] [$($rest)*] $result);
    };
    (@name $name:ident [$($argument:ident: $type:ident,)*] [] $result:ty) => {
        const _: () = {
            type Function = unsafe extern "system" fn($($type),*) -> $result;

            #[unsafe(no_mangle)]
            unsafe extern "system" fn $name($($argument: $type),*) -> $result {
                static KNOWN: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
                // SAFETY: the real function has this signature, and the caller keeps to OpenCL's rules.
                unsafe {
                    match std::mem::transmute::<P, Option<Function>>(find(&KNOWN, stringify!($name))) {
                        Some(real) => real($($argument),*),
                        None => {
                            $($argument.fill();)*
                            <$result>::RESULT
                        }
                    }
                }
            }

            // For MSVC, a function that is declared as imported is called through a pointer of this name.
            #[cfg(all(target_env = "msvc", target_pointer_width = "64"))]
            #[unsafe(export_name = concat!("__imp_", stringify!($name)))]
            static IMPORTED: Function = $name;
        };
    };
}

forward! {
    clBuildProgram(P, u32, P, P, P, P) -> i32;
    clCloneKernel(P, Status) -> P;
    clCompileProgram(P, u32, P, P, u32, P, P, P, P) -> i32;
    clCreateBuffer(P, u64, usize, P, Status) -> P;
    clCreateBufferWithProperties(P, P, u64, usize, P, Status) -> P;
    clCreateCommandQueue(P, P, u64, Status) -> P;
    clCreateCommandQueueWithProperties(P, P, P, Status) -> P;
    clCreateContext(P, u32, P, P, P, Status) -> P;
    clCreateContextFromType(P, u64, P, P, Status) -> P;
    clCreateFromGLBuffer(P, u64, u32, Status) -> P;
    clCreateFromGLRenderbuffer(P, u64, u32, Status) -> P;
    clCreateFromGLTexture(P, u64, u32, i32, u32, Status) -> P;
    clCreateFromGLTexture2D(P, u64, u32, i32, u32, Status) -> P;
    clCreateFromGLTexture3D(P, u64, u32, i32, u32, Status) -> P;
    clCreateImage(P, u64, P, P, P, Status) -> P;
    clCreateImage2D(P, u64, P, usize, usize, usize, P, Status) -> P;
    clCreateImage3D(P, u64, P, usize, usize, usize, usize, usize, P, Status) -> P;
    clCreateImageWithProperties(P, P, u64, P, P, P, Status) -> P;
    clCreateKernel(P, P, Status) -> P;
    clCreateKernelsInProgram(P, u32, P, P) -> i32;
    clCreatePipe(P, u64, u32, u32, P, Status) -> P;
    clCreateProgramWithBinary(P, u32, P, P, P, P, Status) -> P;
    clCreateProgramWithBuiltInKernels(P, u32, P, P, Status) -> P;
    clCreateProgramWithIL(P, P, usize, Status) -> P;
    clCreateProgramWithSource(P, u32, P, P, Status) -> P;
    clCreateSampler(P, u32, u32, u32, Status) -> P;
    clCreateSamplerWithProperties(P, P, Status) -> P;
    clCreateSubBuffer(P, u64, u32, P, Status) -> P;
    clCreateSubDevices(P, P, u32, P, P) -> i32;
    clCreateUserEvent(P, Status) -> P;
    clEnqueueAcquireGLObjects(P, u32, P, u32, P, P) -> i32;
    clEnqueueBarrier(P) -> i32;
    clEnqueueBarrierWithWaitList(P, u32, P, P) -> i32;
    clEnqueueCopyBuffer(P, P, P, usize, usize, usize, u32, P, P) -> i32;
    clEnqueueCopyBufferRect(P, P, P, P, P, P, usize, usize, usize, usize, u32, P, P) -> i32;
    clEnqueueCopyBufferToImage(P, P, P, usize, P, P, u32, P, P) -> i32;
    clEnqueueCopyImage(P, P, P, P, P, P, u32, P, P) -> i32;
    clEnqueueCopyImageToBuffer(P, P, P, P, P, usize, u32, P, P) -> i32;
    clEnqueueFillBuffer(P, P, P, usize, usize, usize, u32, P, P) -> i32;
    clEnqueueFillImage(P, P, P, P, P, u32, P, P) -> i32;
    clEnqueueMapBuffer(P, P, u32, u64, usize, usize, u32, P, P, Status) -> P;
    clEnqueueMapImage(P, P, u32, u64, P, P, P, P, u32, P, P, Status) -> P;
    clEnqueueMarker(P, P) -> i32;
    clEnqueueMarkerWithWaitList(P, u32, P, P) -> i32;
    clEnqueueMigrateMemObjects(P, u32, P, u64, u32, P, P) -> i32;
    clEnqueueNDRangeKernel(P, P, u32, P, P, P, u32, P, P) -> i32;
    clEnqueueNativeKernel(P, P, P, usize, u32, P, P, u32, P, P) -> i32;
    clEnqueueReadBuffer(P, P, u32, usize, usize, P, u32, P, P) -> i32;
    clEnqueueReadBufferRect(P, P, u32, P, P, P, usize, usize, usize, usize, P, u32, P, P) -> i32;
    clEnqueueReadImage(P, P, u32, P, P, usize, usize, P, u32, P, P) -> i32;
    clEnqueueReleaseGLObjects(P, u32, P, u32, P, P) -> i32;
    clEnqueueSVMFree(P, u32, P, P, P, u32, P, P) -> i32;
    clEnqueueSVMMap(P, u32, u64, P, usize, u32, P, P) -> i32;
    clEnqueueSVMMemFill(P, P, P, usize, usize, u32, P, P) -> i32;
    clEnqueueSVMMemcpy(P, u32, P, P, usize, u32, P, P) -> i32;
    clEnqueueSVMMigrateMem(P, u32, P, P, u64, u32, P, P) -> i32;
    clEnqueueSVMUnmap(P, P, u32, P, P) -> i32;
    clEnqueueTask(P, P, u32, P, P) -> i32;
    clEnqueueUnmapMemObject(P, P, P, u32, P, P) -> i32;
    clEnqueueWaitForEvents(P, u32, P) -> i32;
    clEnqueueWriteBuffer(P, P, u32, usize, usize, P, u32, P, P) -> i32;
    clEnqueueWriteBufferRect(P, P, u32, P, P, P, usize, usize, usize, usize, P, u32, P, P) -> i32;
    clEnqueueWriteImage(P, P, u32, P, P, usize, usize, P, u32, P, P) -> i32;
    clFinish(P) -> i32;
    clFlush(P) -> i32;
    clGetCommandQueueInfo(P, u32, usize, P, P) -> i32;
    clGetContextInfo(P, u32, usize, P, P) -> i32;
    clGetDeviceAndHostTimer(P, P, P) -> i32;
    clGetDeviceIDs(P, u64, u32, P, P) -> i32;
    clGetDeviceInfo(P, u32, usize, P, P) -> i32;
    clGetEventInfo(P, u32, usize, P, P) -> i32;
    clGetEventProfilingInfo(P, u32, usize, P, P) -> i32;
    clGetExtensionFunctionAddress(P) -> P;
    clGetExtensionFunctionAddressForPlatform(P, P) -> P;
    clGetGLContextInfoKHR(P, u32, usize, P, P) -> i32;
    clGetGLObjectInfo(P, P, P) -> i32;
    clGetGLTextureInfo(P, u32, usize, P, P) -> i32;
    clGetHostTimer(P, P) -> i32;
    clGetImageInfo(P, u32, usize, P, P) -> i32;
    clGetKernelArgInfo(P, u32, u32, usize, P, P) -> i32;
    clGetKernelInfo(P, u32, usize, P, P) -> i32;
    clGetKernelSubGroupInfo(P, P, u32, usize, P, usize, P, P) -> i32;
    clGetKernelWorkGroupInfo(P, P, u32, usize, P, P) -> i32;
    clGetMemObjectInfo(P, u32, usize, P, P) -> i32;
    clGetPipeInfo(P, u32, usize, P, P) -> i32;
    clGetPlatformIDs(u32, P, HowMany) -> i32;
    clGetPlatformInfo(P, u32, usize, P, P) -> i32;
    clGetProgramBuildInfo(P, P, u32, usize, P, P) -> i32;
    clGetProgramInfo(P, u32, usize, P, P) -> i32;
    clGetSamplerInfo(P, u32, usize, P, P) -> i32;
    clGetSupportedImageFormats(P, u64, u32, u32, P, P) -> i32;
    clLinkProgram(P, u32, P, P, u32, P, P, P, Status) -> P;
    clReleaseCommandQueue(P) -> i32;
    clReleaseContext(P) -> i32;
    clReleaseDevice(P) -> i32;
    clReleaseEvent(P) -> i32;
    clReleaseKernel(P) -> i32;
    clReleaseMemObject(P) -> i32;
    clReleaseProgram(P) -> i32;
    clReleaseSampler(P) -> i32;
    clRetainCommandQueue(P) -> i32;
    clRetainContext(P) -> i32;
    clRetainDevice(P) -> i32;
    clRetainEvent(P) -> i32;
    clRetainKernel(P) -> i32;
    clRetainMemObject(P) -> i32;
    clRetainProgram(P) -> i32;
    clRetainSampler(P) -> i32;
    clSVMAlloc(P, u64, usize, u32) -> P;
    clSVMFree(P, P) -> ();
    clSetCommandQueueProperty(P, u64, u32, P) -> i32;
    clSetContextDestructorCallback(P, P, P) -> i32;
    clSetDefaultDeviceCommandQueue(P, P, P) -> i32;
    clSetEventCallback(P, i32, P, P) -> i32;
    clSetKernelArg(P, u32, usize, P) -> i32;
    clSetKernelArgSVMPointer(P, u32, P) -> i32;
    clSetKernelExecInfo(P, u32, usize, P) -> i32;
    clSetMemObjectDestructorCallback(P, P, P) -> i32;
    clSetProgramReleaseCallback(P, P, P) -> i32;
    clSetProgramSpecializationConstant(P, u32, usize, P) -> i32;
    clSetUserEventStatus(P, i32) -> i32;
    clUnloadCompiler() -> i32;
    clUnloadPlatformCompiler(P) -> i32;
    clWaitForEvents(u32, P) -> i32;
}
