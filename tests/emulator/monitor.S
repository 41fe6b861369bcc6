// The 64 KiB ROM that Bochs boots in place of a BIOS. It enters long mode, and then runs a stage
// each time the debugger lets it go on. `xchg %bx, %bx` stops in the debugger. guest.cpp is the other side.

#define ADDRESS(label) (label - monitor_rom + 0xF0000)

// The first GiB is mapped to itself.
#define BOOT_TABLE 0x1000
#define LOW_TABLE 0x2000
#define FAULT_STACK 0x90000
#define STACK 0x200000
#define ROOT_TABLE 0x200000

#define MAILBOX 0x3000
#define FUNCTION (MAILBOX + 0)
#define BLOCK (MAILBOX + 8)
#define TASKS_LEFT (MAILBOX + 16)
#define EXCEPTION (MAILBOX + 24)
#define FAULT_ADDRESS (MAILBOX + 32)
#define INSTRUCTION (MAILBOX + 40)
#define STATE_IN_USE (MAILBOX + 48)

  .section .rodata
  .balign 16
  .globl monitor_rom
monitor_rom:
  .code16
start:
  cli
  movl $LOW_TABLE + 3, BOOT_TABLE
  movl $0x83, LOW_TABLE
  lgdtl %cs:gdt_register - monitor_rom
  mov $0x40620, %eax  // PAE, SSE, its exceptions and XSAVE.
  mov %eax, %cr4
  mov $BOOT_TABLE, %eax
  mov %eax, %cr3
  mov $0xC0000080, %ecx  // Long mode, in EFER.
  rdmsr
  or $0x100, %eax
  wrmsr
  mov $0x80000023, %eax  // Paging and protection.
  mov %eax, %cr0
  ljmpl $8, $ADDRESS(long_mode)

  .code64
long_mode:
  mov $STACK, %esp
  mov $16, %eax
  mov %eax, %ss
  mov $24, %eax
  ltr %ax
  lidt ADDRESS(idt_register)
  mov $0xD, %eax  // Enable every register that this CPU has.
  xor %ecx, %ecx
  cpuid
  xor %ecx, %ecx
  xsetbv
  mov $0x100000, %edi  // The stack starts as NaNs.
  mov $(STACK - 0x100000) / 8, %ecx
  mov $-1, %rax
  rep stosq

wait:
  xchg %bx, %bx
  invd  // Bochs would keep the instructions that it decoded from frames that have since been reloaded.
  mov $ROOT_TABLE, %eax
  mov %rax, %cr3
next_task:
  decq TASKS_LEFT
  mov BLOCK, %rdi
  mov TASKS_LEFT, %rsi
  call *FUNCTION
  cmpq $0, TASKS_LEFT
  jg next_task
  movq $-1, EXCEPTION
  mov $1, %ecx
  xgetbv
  mov %rax, STATE_IN_USE
  jmp wait

  .balign 32
handlers:
  .set vector, 0
  .rept 32
  movq $vector, EXCEPTION
  jmp fault
  .balign 32
  .set vector, vector + 1
  .endr

// Only a page fault is ever resumed.
fault:
  push %rax
  mov %cr2, %rax
  mov %rax, FAULT_ADDRESS
  mov FAULT_STACK - 40, %rax
  mov %rax, INSTRUCTION
  xchg %bx, %bx
  mov %cr3, %rax
  mov %rax, %cr3
  pop %rax
  add $8, %rsp
  iretq

// Exceptions have a stack of their own, as compiled code keeps data below its stack pointer.
  .balign 16
idt:
  .set vector, 0
  .rept 32
  .word handlers - monitor_rom + 32 * vector, 8, 0x8E01, 0xF
  .quad 0
  .set vector, vector + 1
  .endr
task_state:
  .fill 36
  .quad FAULT_STACK
  .fill 60
gdt:
  .quad 0, 0x00209B0000000000, 0x0000930000000000
  .word 103, task_state - monitor_rom, 0x890F, 0
  .quad 0
gdt_register:
  .word gdt_register - gdt - 1
  .long ADDRESS(gdt)
idt_register:
  .word task_state - idt - 1
  .quad ADDRESS(idt)

  .org monitor_rom + 0xFFF0
  .code16
  ljmp $0xF000, $0
  .org monitor_rom + 0x10000

  .section .note.GNU-stack, "", @progbits
